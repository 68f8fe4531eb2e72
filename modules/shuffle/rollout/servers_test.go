package rollout

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func twoServers(first, second string) []observed.Server {
	return []observed.Server{shuffletest.Server(0, first), shuffletest.Server(1, second)}
}

// pass plans from the stored StatefulSet alone, as after a crash. fields are laid over spec.shuffleServer.
func pass(t *testing.T, fields string, live *appsv1.StatefulSet, servers []observed.Server) *Servers {
	t.Helper()
	rss := shuffletest.Service(t, "shuffleServer: {replicas: 2}")
	overlay(t, "shuffleServer: {"+fields+"}", rss)
	plan := PlanServers(rss, live, shuffletest.Render(t, rss, ""), servers)
	plan.Complete(servers, nil)
	return plan
}

func TestWhatStartsAnUpgrade(t *testing.T) {
	const (
		restart = "upgradeStrategy: {type: FullRestart}"
		byName  = "upgradeStrategy: {type: SpecificUpgrade, specificNames: [rss-shuffle-server-demo-1]}"
	)
	type outcome struct {
		State        syncState
		Upgrading    bool
		Restarts     int
		NewImage     bool
		AwaitingSync bool
	}
	for name, tc := range map[string]struct {
		// adopted says that Uniffle's operator made the StatefulSet.
		adopted       bool
		before, after string
		want          outcome
	}{
		"an edit waits while sync is false": {
			after: "image: new",
			want:  outcome{State: syncOff, AwaitingSync: true},
		},
		"a change of replicas waits too": {
			after: "replicas: 3",
			want:  outcome{State: syncOff, AwaitingSync: true},
		},
		"an edit is applied while sync is true": {
			before: "sync: true",
			after:  "sync: true, image: new",
			want:   outcome{State: syncOn, Upgrading: true, NewImage: true},
		},
		"the same manifest again does nothing": {
			before: "sync: true, " + restart,
			after:  "sync: true, " + restart,
			want:   outcome{State: syncOn},
		},
		"switching sync off does nothing": {
			before: "sync: true, " + restart,
			after:  restart,
			want:   outcome{State: syncOff},
		},
		"switching sync on restarts every server": {
			before: restart,
			after:  "sync: true, " + restart,
			want:   outcome{State: syncOn, Upgrading: true, Restarts: 2},
		},
		"switching sync on restarts the named servers": {
			before: byName,
			after:  "sync: true, " + byName,
			want:   outcome{State: syncOn, Upgrading: true, Restarts: 1},
		},
		"an edit of the names restarts no server that is up to date": {
			before: "sync: true",
			after:  "sync: true, " + byName,
			want:   outcome{State: syncOn},
		},
		"an adopted service remembers that sync may have been reset": {
			adopted: true,
			want:    outcome{State: syncInherited},
		},
		"an adopted service does not restart when the old manifest returns": {
			adopted: true,
			before:  restart,
			after:   "sync: true, " + restart,
			want:    outcome{State: syncOn},
		},
		"an adopted service takes an edit": {
			adopted: true,
			after:   "sync: true, image: new",
			want:    outcome{State: syncOn, Upgrading: true, NewImage: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var live *appsv1.StatefulSet
			if tc.adopted {
				live = server.GenerateSts(shuffletest.Service(t, "shuffleServer: {replicas: 2}"))
			}
			servers := twoServers("old", "old")
			live = pass(t, tc.before, live, servers).StatefulSet
			live.Status.UpdateRevision = "old"

			plan := pass(t, tc.after, live, servers)
			stored, _ := AppliedOf(plan.StatefulSet)
			got := outcome{
				State:        stored.syncState(),
				Upgrading:    stored.Upgrade != nil,
				NewImage:     plan.StatefulSet.Spec.Template.Spec.Containers[0].Image == "new",
				AwaitingSync: plan.AwaitingSync,
			}
			if got.Upgrading {
				got.Restarts = len(stored.Upgrade.Restart)
			}
			shuffletest.Expect(t, "the outcome", got, tc.want)
		})
	}
}

func TestAnUpgradeEndsOnlyOnCurrentStatusAndRegisteredPods(t *testing.T) {
	unregistered := twoServers("new", "new")
	unregistered[1].Registration = observed.Registration{}
	stale := appsv1.StatefulSetStatus{ObservedGeneration: 1, UpdateRevision: "old"}
	current := appsv1.StatefulSetStatus{ObservedGeneration: 2, UpdateRevision: "new"}
	for name, tc := range map[string]struct {
		status  appsv1.StatefulSetStatus
		servers []observed.Server
		want    upgradePhase
	}{
		"a stale status, in which nothing looks outdated": {status: stale, servers: twoServers("old", "old"), want: awaitingRevision},

		"an outdated pod":     {status: current, servers: twoServers("old", "new"), want: replacingServers},
		"a missing pod":       {status: current, servers: twoServers("new", "new")[:1], want: replacingServers},
		"an unregistered pod": {status: current, servers: unregistered, want: replacingServers},
		"all pods replaced":   {status: current, servers: twoServers("new", "new"), want: noUpgrade},
	} {
		t.Run(name, func(t *testing.T) {
			live := pass(t, "sync: true", nil, tc.servers).StatefulSet
			live = pass(t, "sync: true, image: new", live, tc.servers).StatefulSet
			live.Generation = 2
			live.Status = tc.status
			plan := pass(t, "image: new", live, tc.servers)
			shuffletest.Expect(t, "the phase after the pass", plan.upgradePhase(tc.servers), tc.want)
		})
	}
}

func TestTheStatefulSetShrinksOnlyPastReleasedServers(t *testing.T) {
	servers := twoServers("a", "a")
	for name, tc := range map[string]struct {
		released []int
		want     int32
	}{
		"none is released":   {want: 2},
		"only the lower one": {released: []int{0}, want: 2},
		"only the upper one": {released: []int{1}, want: 1},
		"both":               {released: []int{0, 1}, want: 0},
	} {
		t.Run(name, func(t *testing.T) {
			live := pass(t, "sync: true", nil, servers).StatefulSet
			live = pass(t, "sync: true, replicas: 0", live, servers).StatefulSet
			var drains drain.List
			for _, ordinal := range tc.released {
				drains = append(drains, v1alpha1.Drain{UID: servers[ordinal].UID, Step: v1alpha1.StepReleased})
			}
			// The scale-down was applied before, so it needs nothing more from the spec.
			plan := HoldServers(live, false)
			plan.Complete(servers, drains)
			shuffletest.Expect(t, "the replicas", *plan.StatefulSet.Spec.Replicas, tc.want)
		})
	}
}
