package shuffle

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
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
		confirms   = coordinatorState{view: uniffle.View{Exclusions: 3, Nodes: lists(true)}}
		oldFile    = coordinatorState{view: uniffle.View{Exclusions: 1, Nodes: lists(true)}}
		assigns    = coordinatorState{view: uniffle.View{Exclusions: 3, Nodes: lists(false)}}
		unaware    = coordinatorState{view: uniffle.View{Exclusions: 3}}
		unawareOld = coordinatorState{view: uniffle.View{Exclusions: 0}}
		silent     = coordinatorState{err: timeout}
		idle       = &uniffle.Load{}
	)
	type moment struct {
		second int
		// The first coordinator always confirms, and this is the other.
		coordinator coordinatorState
		load        *uniffle.Load
		// peer is how another server fails to answer, if it does.
		peer error
	}
	const excluding, emptying, released = v1alpha1.StepExcluding, v1alpha1.StepEmptying, v1alpha1.StepReleased
	for name, tc := range map[string]struct {
		moments []moment
		want    v1alpha1.DrainStep
	}{
		"idle, five seconds after all confirm":       {[]moment{{0, confirms, idle, nil}, {5, confirms, idle, nil}}, released},
		"idle, sooner than that":                     {[]moment{{0, confirms, idle, nil}, {4, confirms, idle, nil}}, emptying},
		"partitions that the count of apps lacks":    {[]moment{{0, confirms, idle, nil}, {999, confirms, &uniffle.Load{Partitions: 3}, nil}}, emptying},
		"an app between its shuffles":                {[]moment{{0, confirms, idle, nil}, {999, confirms, &uniffle.Load{Apps: 1}, nil}}, emptying},
		"an app that came and went":                  {[]moment{{0, confirms, idle, nil}, {5, confirms, &uniffle.Load{TotalApps: 1}, nil}}, emptying},
		"an unknown load":                            {[]moment{{0, confirms, idle, nil}, {999, confirms, nil, nil}}, emptying},
		"a coordinator that still assigns it":        {[]moment{{0, assigns, idle, nil}, {999, assigns, idle, nil}}, excluding},
		"a coordinator that does not answer":         {[]moment{{0, confirms, idle, nil}, {999, silent, idle, nil}}, excluding},
		"a coordinator with an earlier drain's file": {[]moment{{0, oldFile, idle, nil}, {999, oldFile, idle, nil}}, excluding},
		"a later file that has not arrived yet":      {[]moment{{0, confirms, idle, nil}, {5, oldFile, idle, nil}}, released},
		"a server that never registers":              {[]moment{{0, unaware, idle, nil}, {5, unaware, idle, nil}}, released},
		"an unlisted server, and an old file":        {[]moment{{0, confirms, idle, nil}, {999, unawareOld, idle, nil}}, excluding},
		"a lapse restarts the wait":                  {[]moment{{0, confirms, idle, nil}, {3, assigns, idle, nil}, {4, confirms, idle, nil}, {8, confirms, idle, nil}}, emptying},
		"data after the release takes it back":       {[]moment{{0, confirms, idle, nil}, {5, confirms, idle, nil}, {6, confirms, &uniffle.Load{Partitions: 1}, nil}}, emptying},
		"a peer on which a job may be stuck":         {[]moment{{0, confirms, idle, timeout}, {64, confirms, idle, timeout}}, emptying},
		"a peer that every job has given up on":      {[]moment{{0, confirms, idle, timeout}, {65, confirms, idle, timeout}}, released},
		"a peer that has just woken":                 {[]moment{{0, confirms, idle, timeout}, {25, confirms, idle, nil}, {29, confirms, idle, nil}}, emptying},
		"a peer that woke five seconds ago":          {[]moment{{0, confirms, idle, timeout}, {25, confirms, idle, nil}, {30, confirms, idle, nil}}, released},
		"a peer whose port is closed":                {[]moment{{0, confirms, idle, syscall.ECONNREFUSED}, {5, confirms, idle, syscall.ECONNREFUSED}}, released},
		"a peer that hangs only later":               {[]moment{{0, confirms, idle, nil}, {5, confirms, idle, nil}, {6, confirms, idle, timeout}}, released},
	} {
		t.Run(name, func(t *testing.T) {
			m, peer := serving(0, "a"), serving(1, "a")
			d := &v1alpha1.Drain{UID: m.UID}
			var s *settling
			for _, at := range tc.moments {
				now := time.Unix(int64(1e9+at.second), 0)
				m.load, peer.load, peer.pollErr = at.load, nil, at.peer
				if at.peer == nil {
					peer.load = idle
				}
				o := &observation{
					members: []member{m, peer}, coordinators: coordinatorStates{confirms, at.coordinator}, polledFrom: now, polledUntil: now,
					file: exclusionFile{ourIDs: sets.New(id), record: exclusionRecord{Entries: 3}, intact: true},
				}
				for i := range o.coordinators {
					o.coordinators[i].Pod = &corev1.Pod{}
				}
				s = advance(d, s, o, &v1alpha1.ShuffleServerConfig{})
			}
			expect(t, "the step ("+d.Message+")", d.Step, tc.want)
		})
	}
}

// settledAt polls once a second, and returns the second at which the wait is over.
func settledAt(m member, silentAt func(peer, second int) bool) int {
	s := &settling{}
	for second := 0; ; second++ {
		now := time.Unix(int64(1e9+second), 0)
		o := &observation{members: []member{m, serving(1, "a"), serving(2, "a")}, polledFrom: now, polledUntil: now}
		for peer := 1; peer <= 2; peer++ {
			if silentAt(peer, second) {
				o.members[peer].load = nil
			}
		}
		if s.update(m, o, &v1alpha1.ShuffleServerConfig{}) == "" {
			return second
		}
	}
}

func TestSettlingFollowsAJobFromServerToServer(t *testing.T) {
	m := serving(0, "a")
	expect(t, "when one peer wakes as the other hangs", settledAt(m, func(peer, second int) bool { return (peer == 1) == (second < 50) }), 115)
	expect(t, "when one hangs, and the other pauses now and then", settledAt(m, func(peer, second int) bool { return peer == 1 || second%20 == 19 }), 65)
	m.Spec.Containers[0].Lifecycle = nil
	expect(t, "for a pod that outlives its deletion", settledAt(m, func(int, int) bool { return false }), 65)
}
