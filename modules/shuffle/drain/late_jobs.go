package drain

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// LateJobWaits has an entry for each draining server whose exclusion is confirmed, by the UID of its pod.
type LateJobWaits map[types.UID]*lateJobWait

// Waiting reports whether the server is excluded, and late jobs may still arrive on it.
func (w LateJobWaits) Waiting(uid types.UID) bool { return w[uid] != nil && !w[uid].over }

// lateJobWait is the wait for the jobs that were assigned a server just before its exclusion.
//
// Uniffle keeps no record of such jobs. But a job registers with its servers one after another, which takes
// milliseconds unless one of them hangs. The job is then stuck until that server answers, or until the job's own
// timeout makes it ask a coordinator for new servers.
type lateJobWait struct {
	// since is when late jobs were last on their way. That is the latest of three times: when the exclusion was
	// confirmed, when an app arrived on the server, and when a hanging server answered again.
	since time.Time
	// totalApps is how many apps had ever arrived on the server at its last answer.
	totalApps int64
	// hanging holds the servers that hung while late jobs were on their way. Those jobs may be stuck on them.
	hanging sets.Set[types.UID]
	// lastPoll is when the servers were last polled.
	lastPoll time.Time
	over     bool
}

// peers is what each drain needs to know of all servers. It is worked out once for each pass, and must not be changed.
type peers struct {
	byUID   map[types.UID]observed.Server
	hanging sets.Set[types.UID]
}

func newPeers(st *State) peers {
	p := peers{byUID: st.ServersByUID(), hanging: sets.New[types.UID]()}
	for _, s := range st.Servers {
		if s.Hanging() {
			p.hanging.Insert(s.UID)
		}
	}
	return p
}

// update takes in the servers' latest answers, and decides whether the wait is over.
func (w *lateJobWait) update(s observed.Server, st *State, hangingNow sets.Set[types.UID], config *v1alpha1.ShuffleServerConfig) {
	appArrived := s.Load != nil && s.Load.TotalApps != w.totalApps
	if w.over && !appArrived {
		return
	}
	serverRecovered := len(w.hanging.Difference(hangingNow)) > 0
	if w.since.IsZero() || appArrived || serverRecovered {
		w.since = st.PollEnd
		w.lastPoll = st.PollStart
	}
	if s.Load != nil {
		w.totalApps = s.Load.TotalApps
	}
	// Update hanging only until a poll has started settleSeconds after since. By then every
	// late job has arrived, or is stuck on a server that is already in the set.
	if w.lastPoll.Sub(w.since) < config.Settle() {
		w.hanging = hangingNow
	}
	w.lastPoll = st.PollStart
	w.over = st.PollStart.Sub(w.since) >= w.duration(s, config)
}

// duration is how long no app may arrive.
func (w *lateJobWait) duration(s observed.Server, config *v1alpha1.ShuffleServerConfig) time.Duration {
	// A very late job finds a killed server dead, and retries elsewhere. A server without the preStop hook keeps
	// running after its deletion, so it would accept that job and then lose its data.
	outlivesDeletion := !workload.StopsJVM(s.Spec)
	if len(w.hanging) > 0 || outlivesDeletion {
		return config.Settle() + config.ClientTimeout()
	}
	return config.Settle()
}

// describe returns the message of a wait that is not over.
func (w *lateJobWait) describe(s observed.Server, peers peers, config *v1alpha1.ShuffleServerConfig) string {
	if len(w.hanging) == 0 {
		return "waiting for jobs that were assigned it just before its exclusion"
	}
	first := peers.byUID[sets.List(w.hanging)[0]]
	return fmt.Sprintf("waiting up to %s for jobs that may be stuck on %s, which does not answer, and would come here next",
		w.duration(s, config), first.Name)
}
