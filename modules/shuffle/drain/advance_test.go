package drain

import (
	"errors"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/exclusion"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

func TestAServerIsReleasedOnlyOnEvidence(t *testing.T) {
	const id = "192.0.2.1-19997-17001"
	timeout := errors.New("timeout")
	lists := func(excluded bool) map[string][]uniffle.Node {
		return map[string][]uniffle.Node{"192.0.2.1": {{ID: id, IP: "192.0.2.1", GRPCPort: 19997, Excluded: excluded}}}
	}
	// The latest file has three entries.
	var (
		confirms   = observed.Coordinator{View: uniffle.View{Exclusions: 3, Nodes: lists(true)}}
		oldFile    = observed.Coordinator{View: uniffle.View{Exclusions: 1, Nodes: lists(true)}}
		assigns    = observed.Coordinator{View: uniffle.View{Exclusions: 3, Nodes: lists(false)}}
		unaware    = observed.Coordinator{View: uniffle.View{Exclusions: 3}}
		unawareOld = observed.Coordinator{View: uniffle.View{Exclusions: 0}}
		silent     = observed.Coordinator{PollErr: timeout}
		idle       = &uniffle.Load{}
	)
	type pass struct {
		second int
		// The first coordinator always confirms, and this is the other.
		coordinator observed.Coordinator
		load        *uniffle.Load
		// peerErr is how another server fails to answer, if it does.
		peerErr error
	}
	const excluding, emptying, released = v1alpha1.StepExcluding, v1alpha1.StepEmptying, v1alpha1.StepReleased
	for name, tc := range map[string]struct {
		passes []pass
		want   v1alpha1.DrainStep
	}{
		"idle, five seconds after all confirm": {
			want: released,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 5, coordinator: confirms, load: idle},
			},
		},
		"idle, sooner than that": {
			want: emptying,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 4, coordinator: confirms, load: idle},
			},
		},
		"partitions that the count of apps lacks": {
			want: emptying,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 999, coordinator: confirms, load: &uniffle.Load{Partitions: 3}},
			},
		},
		"an app between its shuffles": {
			want: emptying,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 999, coordinator: confirms, load: &uniffle.Load{Apps: 1}},
			},
		},
		"an app that came and went": {
			want: emptying,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 5, coordinator: confirms, load: &uniffle.Load{TotalApps: 1}},
			},
		},
		"an unknown load": {
			want: emptying,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 999, coordinator: confirms},
			},
		},
		"a coordinator that still assigns it": {
			want: excluding,
			passes: []pass{
				{second: 0, coordinator: assigns, load: idle},
				{second: 999, coordinator: assigns, load: idle},
			},
		},
		"a coordinator that does not answer": {
			want: excluding,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 999, coordinator: silent, load: idle},
			},
		},
		"a coordinator with an earlier drain's file": {
			want: excluding,
			passes: []pass{
				{second: 0, coordinator: oldFile, load: idle},
				{second: 999, coordinator: oldFile, load: idle},
			},
		},
		"a later file that has not arrived yet": {
			want: released,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 5, coordinator: oldFile, load: idle},
			},
		},
		"a server that never registers": {
			want: released,
			passes: []pass{
				{second: 0, coordinator: unaware, load: idle},
				{second: 5, coordinator: unaware, load: idle},
			},
		},
		"an unlisted server, and an old file": {
			want: excluding,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 999, coordinator: unawareOld, load: idle},
			},
		},
		"a lapse restarts the wait": {
			want: emptying,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 3, coordinator: assigns, load: idle},
				{second: 4, coordinator: confirms, load: idle},
				{second: 8, coordinator: confirms, load: idle},
			},
		},
		"data after the release takes it back": {
			want: emptying,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 5, coordinator: confirms, load: idle},
				{second: 6, coordinator: confirms, load: &uniffle.Load{Partitions: 1}},
			},
		},
		"a peer on which a job may be stuck": {
			want: emptying,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle, peerErr: timeout},
				{second: 64, coordinator: confirms, load: idle, peerErr: timeout},
			},
		},
		"a peer that every job has given up on": {
			want: released,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle, peerErr: timeout},
				{second: 65, coordinator: confirms, load: idle, peerErr: timeout},
			},
		},
		"a peer that has just woken": {
			want: emptying,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle, peerErr: timeout},
				{second: 25, coordinator: confirms, load: idle},
				{second: 29, coordinator: confirms, load: idle},
			},
		},
		"a peer that woke five seconds ago": {
			want: released,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle, peerErr: timeout},
				{second: 25, coordinator: confirms, load: idle},
				{second: 30, coordinator: confirms, load: idle},
			},
		},
		"a peer whose port is closed": {
			want: released,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle, peerErr: syscall.ECONNREFUSED},
				{second: 5, coordinator: confirms, load: idle, peerErr: syscall.ECONNREFUSED},
			},
		},
		"a peer that hangs only later": {
			want: released,
			passes: []pass{
				{second: 0, coordinator: confirms, load: idle},
				{second: 5, coordinator: confirms, load: idle},
				{second: 6, coordinator: confirms, load: idle, peerErr: timeout},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, peer := shuffletest.Server(0, "a"), shuffletest.Server(1, "a")
			drains := List{{UID: s.UID, Step: excluding}}
			var waits LateJobWaits
			for _, p := range tc.passes {
				s.Load = p.load
				peer.Load = idle
				peer.PollErr = p.peerErr
				if p.peerErr != nil {
					peer.Load = nil
				}
				st := stateAt(p.second, s, peer)
				st.Exclusions = exclusion.File{DrainingIDs: sets.New(id), Record: exclusion.Record{Entries: 3}, MatchesRecord: true}
				st.Coordinators = observed.Coordinators{confirms, p.coordinator}
				for i := range st.Coordinators {
					st.Coordinators[i].Pod = &corev1.Pod{}
				}
				waits = Advance(drains, st, &v1alpha1.ShuffleServerConfig{}, waits)
			}
			shuffletest.Expect(t, "the step ("+drains[0].Message+")", drains[0].Step, tc.want)
		})
	}
}

func stateAt(second int, servers ...observed.Server) *State {
	now := time.Unix(int64(1e9+second), 0)
	return &State{Servers: servers, PollStart: now, PollEnd: now}
}

// waitEndsAt polls a server and two peers once a second, and returns the second at which the wait is over.
func waitEndsAt(s observed.Server, hangs func(peer, second int) bool) int {
	wait := &lateJobWait{}
	for second := 0; ; second++ {
		st := stateAt(second, s, shuffletest.Server(1, "a"), shuffletest.Server(2, "a"))
		for peer := 1; peer <= 2; peer++ {
			if hangs(peer, second) {
				st.Servers[peer].Load = nil
			}
		}
		wait.update(s, st, newPeers(st).hanging, &v1alpha1.ShuffleServerConfig{})
		if wait.over {
			return second
		}
	}
}

func TestTheWaitForLateJobsFollowsAJobFromServerToServer(t *testing.T) {
	s := shuffletest.Server(0, "a")
	inTurn := func(peer, second int) bool { return (peer == 1) == (second < 50) }
	shuffletest.Expect(t, "the end if one peer recovers as the other hangs", waitEndsAt(s, inTurn), 115)

	withPauses := func(peer, second int) bool { return peer == 1 || second%20 == 19 }
	shuffletest.Expect(t, "the end if one peer hangs and the other pauses now and then", waitEndsAt(s, withPauses), 65)
}

func TestAServerWithoutThePreStopHookWaitsForTheClientTimeout(t *testing.T) {
	s := shuffletest.Server(0, "a")
	s.Spec.Containers[0].Lifecycle = nil
	never := func(int, int) bool { return false }
	shuffletest.Expect(t, "the end", waitEndsAt(s, never), 65)
}
