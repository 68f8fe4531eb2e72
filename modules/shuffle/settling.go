package shuffle

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// settling is the wait for the jobs that were assigned a server just before its exclusion.
//
// Uniffle keeps no record of such jobs. But a job registers with its servers one after another, in milliseconds unless one
// of them hangs. It then waits until that server answers, or until its own timeout makes it ask a coordinator afresh.
type settling struct {
	// since is when such jobs were last on their way: at the exclusion, at an app's arrival, or when a suspect answered again.
	since time.Time
	// totalApps is how many apps the server had seen by then.
	totalApps int64
	// suspects are the servers that were silent while jobs were on their way, and on which these may be stuck.
	suspects sets.Set[types.UID]
	// lastPoll is when the servers were last asked.
	lastPoll time.Time
	done     bool
}

// update takes in the servers' answers. It says what is waited for, or is empty once the wait is over.
func (s *settling) update(m member, o *observation, config *v1alpha1.ShuffleServerConfig) string {
	arrived := m.load != nil && m.load.TotalApps != s.totalApps
	if s.done && !arrived {
		return ""
	}
	silent := sets.New[types.UID]()
	for _, peer := range o.members {
		if peer.silent() {
			silent.Insert(peer.UID)
		}
	}
	woke := len(s.suspects.Difference(silent)) > 0
	if s.since.IsZero() || arrived || woke {
		s.since, s.lastPoll = o.polledUntil, o.polledFrom
	}
	if m.load != nil {
		s.totalApps = m.load.TotalApps
	}
	// A server that falls silent after every job has arrived, or got stuck elsewhere, holds up none of them.
	if s.lastPoll.Sub(s.since) < config.Settle() {
		s.suspects = silent
	}
	s.lastPoll = o.polledFrom

	wait, why := config.Settle(), "waiting for jobs that were assigned it just before its exclusion"
	switch {
	case len(s.suspects) > 0:
		wait += config.ClientTimeout()
		why = fmt.Sprintf("waiting up to %s for jobs that may be stuck on %s, which does not answer, and would come here next",
			wait, o.member(sets.List(s.suspects)[0]).Name)
	case !workload.StopsJVM(m.Spec):
		// A straggler costs other servers a retry. This one would accept it, and lose its data, after it is deleted.
		wait += config.ClientTimeout()
	}
	s.done = o.polledFrom.Sub(s.since) >= wait
	if s.done {
		return ""
	}
	return why
}
