package drain

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// scenario is a service in which each server is described by a few words.
type scenario struct {
	state    State
	target   Target
	previous List
	now      time.Time
}

func newScenario(t *testing.T, policy string, servers []string) *scenario {
	t.Helper()
	sc := &scenario{
		now:   time.Unix(1e9, 0),
		state: State{Coordinators: observed.Coordinators{{}}},
		target: Target{
			Config:   &shuffletest.Service(t, "shuffleServer: {drain: {"+policy+"}}").Spec.ShuffleServer,
			Replicas: new(int32(len(servers))),
			Outdated: map[types.UID]bool{},
		},
	}
	for ordinal, words := range servers {
		s := shuffletest.Server(ordinal, "a")
		for word := range strings.FieldsSeq(words) {
			sc.apply(t, word, &s)
		}
		sc.state.Servers = append(sc.state.Servers, s)
	}
	return sc
}

func (sc *scenario) apply(t *testing.T, word string, s *observed.Server) {
	t.Helper()
	switch word {
	case "outdated":
		sc.target.Outdated[s.UID] = true
	case "evicted":
		s.Annotations[server.RequestedAnnotation] = sc.now.Format(time.RFC3339Nano)
	case "evicted-earlier":
		s.Annotations[server.RequestedAnnotation] = sc.now.Add(-2 * time.Minute).Format(time.RFC3339Nano)
	case "cordoned":
		s.NodeLeaving = true
	case "surplus":
		sc.target.Replicas = new(min(*sc.target.Replicas, s.Ordinal()))
	case "teardown":
		sc.state.Teardown = true
	case "forced":
		s.Annotations[server.ForceAnnotation] = "true"
	case "busy":
		s.Load = &uniffle.Load{Partitions: 3}
	case "hanging":
		s.Load = nil
	case "unregistered":
		s.Registration = observed.Registration{}
	case "excluded-by-user":
		s.Registration = observed.Registration{Active: true, ExcludedByUser: true}
	case "starting":
		sc.target.Starting++
	case "job":
		sc.state.Coordinators[0].View.Apps++
	case "Emptying", "Released":
		sc.previous = append(sc.previous, v1alpha1.Drain{UID: s.UID, Step: v1alpha1.DrainStep(word)})
	default:
		t.Fatal("unknown word", word)
	}
}

func (sc *scenario) admit() List {
	drains := Wanted(&sc.state, sc.target, sc.previous, sc.now)
	Admit(drains, &sc.state, sc.target, sc.now)
	return drains
}

type admitCase struct {
	policy  string
	servers []string
	// want has the ordinals whose drains are out of the queue.
	want []int32
	// queued is part of the message of the lowest server that stays in the queue, if one does.
	queued string
}

func runAdmitCases(t *testing.T, cases map[string]admitCase) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			sc := newScenario(t, tc.policy, tc.servers)
			var admitted []int32
			var messages []string
			for _, d := range sc.admit() {
				if d.Step == v1alpha1.StepQueued {
					messages = append(messages, d.Message)
				} else {
					admitted = append(admitted, sc.state.ServersByUID()[d.UID].Ordinal())
				}
			}
			shuffletest.Expect(t, "the admitted drains", admitted, tc.want)
			shuffletest.Expect(t, "whether a drain is queued", len(messages) > 0, tc.queued != "")
			if len(messages) > 0 && !strings.Contains(messages[0], tc.queued) {
				t.Errorf("the first queued drain says %q, want %q", messages[0], tc.queued)
			}
		})
	}
}

func TestDrainsTakeTurns(t *testing.T) {
	runAdmitCases(t, map[string]admitCase{
		"an upgrade starts at the highest ordinal": {
			servers: []string{"outdated", "outdated", "outdated"},
			want:    []int32{2},
			queued:  "drain.maxParallel",
		},
		"an upgrade takes an idle server first": {
			servers: []string{"outdated", "outdated hanging", "outdated busy"},
			want:    []int32{0},
			queued:  "drain.maxParallel",
		},
		"an upgrade takes a busy server before one of unknown load": {
			servers: []string{"", "outdated busy", "outdated hanging"},
			want:    []int32{1},
			queued:  "drain.maxParallel",
		},
		"a scale-down starts at the highest ordinal, busy or not": {
			servers: []string{"", "surplus", "busy"},
			want:    []int32{2},
			queued:  "drain.maxParallel",
		},
		"an eviction comes before an upgrade": {
			servers: []string{"evicted busy", "outdated", ""},
			want:    []int32{0},
			queued:  "drain.maxParallel",
		},
		"a drain under way keeps its turn": {
			servers: []string{"evicted", "outdated busy Emptying", ""},
			want:    []int32{1},
			queued:  "drain.maxParallel",
		},
		"an upgrade waits for the new server": {
			servers: []string{"outdated", "outdated", "starting"},
			queued:  "waiting for upgraded servers",
		},
		"an upgrade waits for the replacement of a released server": {
			servers: []string{"outdated", "outdated Released", ""},
			want:    []int32{1},
			queued:  "waiting for upgraded servers",
		},
		"a rollback replaces the server that is stuck": {
			servers: []string{"", "outdated unregistered", "starting"},
			want:    []int32{1},
		},
		"a forced server needs no turn": {
			servers: []string{"evicted busy Emptying", "evicted forced busy", ""},
			want:    []int32{0, 1},
		},
	})
}

func TestJobsKeepTheLastServers(t *testing.T) {
	runAdmitCases(t, map[string]admitCase{
		"the only server waits for its job": {
			servers: []string{"outdated busy"},
			queued:  "once no job runs",
		},
		"the only server waits for a job that only a coordinator knows": {
			servers: []string{"outdated job"},
			queued:  "once no job runs",
		},
		"the only server waits while its load is unknown": {
			servers: []string{"evicted hanging"},
			queued:  "count of apps is unknown",
		},
		"the only server goes when no job runs": {
			servers: []string{"outdated"},
			want:    []int32{0},
		},
		"an idle last server waits for another server's job": {
			policy:  "maxParallel: 9",
			servers: []string{"evicted", "evicted busy Emptying"},
			want:    []int32{1},
			queued:  "once no job runs",
		},
		"a drain goes back when the other server fails": {
			servers: []string{"evicted busy Emptying", "unregistered"},
			queued:  "once no job runs",
		},
		"a server that the user excludes takes no work": {
			servers: []string{"evicted busy", "excluded-by-user"},
			queued:  "once no job runs",
		},
		"jobs with two replicas keep two servers": {
			policy:  "maxParallel: 9, dataReplicas: 2",
			servers: slices.Repeat([]string{"evicted busy"}, 3),
			want:    []int32{2},
			queued:  "once no job runs",
		},
		"a last server takes work again unless its eviction is repeated": {
			servers: []string{"evicted-earlier Released", "evicted-earlier Released"},
			want:    []int32{1},
			queued:  "is being repeated",
		},
		"an old request does not hold up the last server's upgrade": {
			servers: []string{"evicted-earlier outdated"},
			want:    []int32{0},
		},
		"a teardown excludes no server while a job runs": {
			servers: []string{"teardown", "busy", "Released"},
			queued:  "once no job runs",
		},
		"a teardown does not take a hanging server for a job": {
			servers: []string{"teardown", "hanging"},
			want:    []int32{0, 1},
		},
		"a teardown excludes all servers at once when no job runs": {
			servers: []string{"teardown", "", ""},
			want:    []int32{0, 1, 2},
		},
	})
}

func TestLeavingNodesRespectMinAvailable(t *testing.T) {
	runAdmitCases(t, map[string]admitCase{
		"a cordoned pool of four loses one": {
			policy:  "maxParallel: 9",
			servers: slices.Repeat([]string{"cordoned"}, 4),
			want:    []int32{3},
			queued:  "drain.minAvailable",
		},
		"a cordoned pool of two loses one": {
			policy:  "maxParallel: 9",
			servers: slices.Repeat([]string{"cordoned"}, 2),
			want:    []int32{1},
			queued:  "drain.minAvailable",
		},
		"a cordoned pool of nine loses two": {
			policy:  "maxParallel: 9",
			servers: slices.Repeat([]string{"cordoned"}, 9),
			want:    []int32{7, 8},
			queued:  "drain.minAvailable",
		},
		"a cordoned pool of one loses none": {
			policy:  "maxParallel: 9",
			servers: []string{"cordoned"},
			queued:  "drain.minAvailable",
		},
		"half may go": {
			policy:  "maxParallel: 9, minAvailable: 50%",
			servers: slices.Repeat([]string{"cordoned"}, 4),
			want:    []int32{2, 3},
			queued:  "drain.minAvailable",
		},
		"none may go": {
			policy:  "minAvailable: 100%",
			servers: slices.Repeat([]string{"cordoned"}, 4),
			queued:  "drain.minAvailable",
		},
		"a number is taken as it is": {
			policy:  "maxParallel: 9, minAvailable: 1",
			servers: slices.Repeat([]string{"cordoned"}, 3),
			want:    []int32{1, 2},
			queued:  "drain.minAvailable",
		},
		"a cordon gives way to an eviction": {
			servers: []string{"cordoned Released", "evicted", "", ""},
			want:    []int32{1},
			queued:  "drain.minAvailable",
		},
		"a broken server counts against the others": {
			servers: []string{"cordoned", "unregistered", "", ""},
			queued:  "drain.minAvailable",
		},
	})
}
