package shuffle

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// admitted describes each server by words, and returns the ordinals whose drains are out of the queue.
func admitted(t *testing.T, policy string, servers ...string) []int32 {
	t.Helper()
	now, o := time.Unix(1e9, 0), &observation{coordinators: coordinatorStates{{}}}
	p := &plan{config: &demo(t, "shuffleServer: {drain: "+policy+"}").Spec.ShuffleServer, size: int32(len(servers))}
	p.outdated = func(m member) bool { return m.revision() == "old" }
	var before []v1alpha1.Drain
	for ordinal, words := range servers {
		m := serving(ordinal, "new")
		for word := range strings.FieldsSeq(words) {
			switch word {
			case "outdated":
				m.Labels[appsv1.StatefulSetRevisionLabel] = "old"
			case "evicted":
				m.Annotations[requestedAnnotation] = now.Format(time.RFC3339Nano)
			case "once":
				m.Annotations[requestedAnnotation] = now.Add(-2 * time.Minute).Format(time.RFC3339Nano)
			case "cordoned":
				m.nodeLeaving = true
			case "surplus":
				p.size = min(p.size, int32(ordinal))
			case "deleted":
				p.teardown = true
			case "forced":
				m.Annotations[ForceAnnotation] = "true"
			case "busy":
				m.load = &uniffle.Load{Partitions: 3}
			case "silent":
				m.load = nil
			case "unregistered":
				m.registration = registration{}
			case "barred":
				m.registration = registration{active: true, barred: true}
			case "replacing":
				p.replacing++
			case "job":
				o.coordinators[0].view.Apps++
			case "Emptying", "Released":
				before = append(before, v1alpha1.Drain{UID: m.UID, Step: v1alpha1.DrainStep(word)})
			default:
				t.Fatal("unknown word", word)
			}
		}
		o.members = append(o.members, m)
	}
	p.drains = p.wantedDrains(o.members, before, now)
	p.admitDrains(o, now)
	var ordinals []int32
	for _, d := range p.active() {
		ordinals = append(ordinals, o.member(d.UID).ordinal())
	}
	return ordinals
}

func TestWhichServersDrain(t *testing.T) {
	const wide = "{maxParallel: 9}"
	for name, tc := range map[string]struct {
		policy  string
		servers []string
		want    []int32
	}{
		"an upgrade starts at the top":                 {"{}", []string{"outdated", "outdated", "outdated"}, []int32{2}},
		"but takes an idle server first":               {"{}", []string{"outdated", "outdated silent", "outdated busy"}, []int32{0}},
		"and a busy one before an unknown one":         {"{}", []string{"", "outdated busy", "outdated silent"}, []int32{1}},
		"a scale-down starts at the top, busy or not":  {"{}", []string{"", "surplus", "busy"}, []int32{2}},
		"an eviction comes before an upgrade":          {"{}", []string{"evicted busy", "outdated", ""}, []int32{0}},
		"a drain under way keeps its turn":             {"{}", []string{"evicted", "outdated busy Emptying", ""}, []int32{1}},
		"an upgrade waits for the new server":          {"{}", []string{"outdated", "outdated", "replacing"}, nil},
		"a rollback replaces the server that is stuck": {"{}", []string{"", "outdated unregistered", "replacing"}, []int32{1}},
		"a forced server needs no turn":                {"{}", []string{"evicted busy Emptying", "evicted forced busy", ""}, []int32{0, 1}},

		"the only server waits for its job":                              {"{}", []string{"outdated busy"}, nil},
		"and for a job that only a coordinator knows":                    {"{}", []string{"outdated job"}, nil},
		"and while its load is unknown":                                  {"{}", []string{"evicted silent"}, nil},
		"the only server goes when no job runs":                          {"{}", []string{"outdated"}, []int32{0}},
		"an idle last server waits for another's job":                    {wide, []string{"evicted", "evicted busy Emptying"}, []int32{1}},
		"a drain goes back when the other server fails":                  {"{}", []string{"evicted busy Emptying", "unregistered"}, nil},
		"a server that the user excludes takes no work":                  {"{}", []string{"evicted busy", "barred"}, nil},
		"jobs with two replicas keep two servers":                        {"{maxParallel: 9, dataReplicas: 2}", []string{"evicted busy", "evicted busy", "evicted busy"}, []int32{2}},
		"a teardown excludes no server while a job runs":                 {"{}", []string{"deleted", "busy", "Released"}, nil},
		"a last server takes work again unless its eviction is repeated": {"{}", []string{"once Released", "once Released"}, []int32{1}},
		"an old request does not hold up its upgrade":                    {"{}", []string{"once outdated"}, []int32{0}},
		"a silent server does not pass for a job":                        {"{}", []string{"deleted", "silent"}, []int32{0, 1}},
		"a teardown then excludes all at once":                           {"{}", []string{"deleted", "", ""}, []int32{0, 1, 2}},

		"a cordoned pool of four loses one":     {wide, slices.Repeat([]string{"cordoned"}, 4), []int32{3}},
		"a cordoned pool of two loses one":      {wide, slices.Repeat([]string{"cordoned"}, 2), []int32{1}},
		"a cordoned pool of nine loses two":     {wide, slices.Repeat([]string{"cordoned"}, 9), []int32{7, 8}},
		"a cordoned pool of one loses none":     {wide, []string{"cordoned"}, nil},
		"half may go":                           {"{maxParallel: 9, minAvailable: 50%}", slices.Repeat([]string{"cordoned"}, 4), []int32{2, 3}},
		"none may go":                           {"{minAvailable: 100%}", slices.Repeat([]string{"cordoned"}, 4), nil},
		"a number is taken as it is":            {"{maxParallel: 9, minAvailable: 1}", slices.Repeat([]string{"cordoned"}, 3), []int32{1, 2}},
		"a cordon gives way to an eviction":     {"{}", []string{"cordoned Released", "evicted", "", ""}, []int32{1}},
		"a broken server counts against others": {"{}", []string{"cordoned", "unregistered", "", ""}, nil},
	} {
		t.Run(name, func(t *testing.T) { expect(t, "the drains", admitted(t, tc.policy, tc.servers...), tc.want) })
	}
}
