package lifecycle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

func TestTheBrakeCountsUnhealthyNodesOverNodesInScope(t *testing.T) {
	for _, tc := range []struct {
		limit            string
		nodes, unhealthy int
		halts            bool
	}{
		{"20%", 100, 20, false}, {"20%", 100, 21, true}, {"50%", 100, 51, true},
		{"20%", 3, 1, false}, {"20%", 4, 2, false}, {"20%", 4, 3, true},
		{"100%", 1, 1, true}, {"100%", 2, 2, true}, {"1", 100, 1, false}, {"1", 100, 2, true},
	} {
		cfg, a, c := settings.Lifecycle{MaxUnhealthy: intstr.Parse(tc.limit)}, &agent{}, census{}
		for i := range tc.nodes {
			c.count(a, "", i < tc.unhealthy, i >= tc.unhealthy)
		}
		if why := c.halt(cfg, scope{agent: a}); (why != "") != tc.halts {
			t.Errorf("%+v: the reason to halt is %q", tc, why)
		}
	}
}

func TestNoEvictionIsEverEarlyUntaintedOrAgainstABrake(t *testing.T) {
	cfg, evictions := settings.Default(), 0
	a := &agent{Agent: settings.Agent{
		Name: "a", TaintAfter: metav1.Duration{Duration: time.Minute},
		EvictAfter: &metav1.Duration{Duration: 3 * time.Minute}, RecoverAfter: metav1.Duration{Duration: 10 * time.Second},
	}}
	for seed := range uint64(100) {
		r, now, last := rand.New(rand.NewPCG(seed, 0)), time.Unix(1e9, 0), plan{}
		observed := make([]observation, 1+r.IntN(20))
		for i := range observed {
			observed[i] = observation{node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}}, sightings: map[*agent]sighting{}}
		}
		var lastHalt time.Time
		down, wellAt := make([]bool, len(observed)), slices.Repeat([]time.Time{now}, len(observed))
		for range 300 {
			now = now.Add(time.Duration(1+r.IntN(30)) * time.Second)
			failed := 0
			for i := range observed {
				if down[i] = down[i] && r.IntN(20) > 0 || r.IntN(100) == 0; down[i] {
					failed++
				}
				observed[i].sightings[a] = sighting{down: down[i]}
			}
			if r.IntN(20) == 0 {
				last = plan{} // a new leader has only the records
			}
			last = decide(cfg, []*agent{a}, observed, last, now)
			if failed == len(observed) || failed >= 3 && failed*5 > len(observed) {
				lastHalt = now
			}
			for i, v := range last.verdicts {
				if observed[i].stored = v.records; !v.records["a"].unhealthy() {
					wellAt[i] = now
				}
				if len(v.evict) == 0 {
					continue
				}
				if evictions++; !down[i] || len(v.taint) == 0 || now.Sub(wellAt[i]) < a.EvictAfter.Duration || now.Sub(lastHalt) < cfg.CoolDown.Duration {
					t.Fatalf("seed %d: node %d is evicted at %s, %s after a halt, with %+v", seed, i, now, now.Sub(lastHalt), v.records)
				}
			}
		}
	}
	if evictions < 1000 {
		t.Errorf("only %d evictions were checked", evictions)
	}
}

func TestAllOfAHandlersTaintsArePlacedAndOnlyOursAreLifted(t *testing.T) {
	theirs, first, second := corev1.Taint{Key: "theirs"}, corev1.Taint{Key: "first"}, corev1.Taint{Key: "second"}
	meta, taints := metav1.ObjectMeta{}, []corev1.Taint{theirs}
	for _, step := range []struct{ want, result []corev1.Taint }{
		{[]corev1.Taint{first, second, theirs, first}, []corev1.Taint{theirs, first, second}},
		{[]corev1.Taint{second}, []corev1.Taint{theirs, second}},
		{nil, []corev1.Taint{theirs}},
	} {
		if setTaints(&meta, &taints, step.want, nodeTaintID); !slices.Equal(taints, step.result) {
			t.Errorf("asking for %v gives %v", step.want, taints)
		}
	}
}

func TestAPodOfAnotherOwnerIsNotTheAgent(t *testing.T) {
	agents, err := newAgents(settings.Lifecycle{Agents: []settings.Agent{{Handler: AgentHandlerGeneric, Selector: "app=a", DaemonSet: "real"}}}, NewHandlers())
	if err != nil {
		t.Fatal(err)
	}
	for owner, want := range map[string]bool{"real": true, "other": false} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels: map[string]string{"app": "a"}, OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: owner, Controller: new(true)}},
		}}
		if agents[0].is(pod) != want {
			t.Errorf("a pod of DaemonSet %s counts: %t", owner, !want)
		}
	}
}
