package drain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
)

// LastServerRequestTTL is how long one of the last servers stays excluded after a deletion or eviction that is not
// repeated. A new job that finds no server is invisible to keelson, and tries again after 65 seconds.
const LastServerRequestTTL = time.Minute

// admission says that a drain may go on, or why it has to be in the queue.
type admission int

const (
	admitted admission = iota

	// These protect running jobs, so they also put a drain that is under way back in the queue.
	belowMinAvailable
	neededByJobs
	lastWithUnknownLoad
	lastAndRequestExpired

	// These only pace the drains, so they apply only to a drain that is still Queued.
	atMaxParallel
	awaitingReplacements
)

// Admit lets drains leave the queue, and puts back those that would leave too few servers taking work.
// It edits drains in place, and leaves them sorted by ordinal.
func Admit(drains List, st *State, target Target, now time.Time) {
	servers := st.ServersByUID()
	c := newCapacity(drains, servers, st, target)
	slices.SortFunc(drains, func(x, y v1alpha1.Drain) int { return comparePriority(x, y, servers) })
	for i := range drains {
		d := &drains[i]
		s := servers[d.UID]
		result := c.decide(*d, s, now)
		if result != admitted {
			moveToQueue(d, c.explain(result, s), now)
			continue
		}
		if d.Step == v1alpha1.StepQueued {
			d.Step = v1alpha1.StepExcluding
			d.Since = metav1.NewTime(now)
			c.inProgress++
		}
		if canTakeWork(s) {
			c.working--
		}
	}
	slices.SortFunc(drains, func(x, y v1alpha1.Drain) int {
		return cmp.Compare(servers[x.UID].Ordinal(), servers[y.UID].Ordinal())
	})
}

// capacity is what is left for the drains that Admit has yet to consider.
type capacity struct {
	target             Target
	jobsMayNeedServers bool
	minAvailable       int
	// working counts the servers that would take work if all remaining drains stayed in the queue.
	working int
	// inProgress counts the drains that are Excluding or Emptying.
	inProgress int
	// replacing counts the servers that an upgrade has released, and whose replacement takes no work yet.
	replacing int
}

func newCapacity(drains List, servers map[types.UID]observed.Server, st *State, target Target) *capacity {
	total := len(servers)
	if target.Replicas != nil {
		// Servers that are missing, perhaps because their nodes were drained, count as unavailable.
		total = int(*target.Replicas)
	}
	c := &capacity{
		target:             target,
		jobsMayNeedServers: st.jobsMayNeedServers(),
		minAvailable:       target.Config.MinAvailable(total),
		replacing:          target.Starting,
	}
	hasDrain := map[types.UID]bool{}
	for _, d := range drains {
		hasDrain[d.UID] = true
		switch {
		case d.Step == v1alpha1.StepExcluding || d.Step == v1alpha1.StepEmptying:
			c.inProgress++
		case d.Step == v1alpha1.StepReleased && target.Outdated[d.UID]:
			c.replacing++
		}
	}
	for _, s := range servers {
		// A server whose drain was cancelled counts only once a coordinator assigns it again.
		if canTakeWork(s) && (hasDrain[s.UID] || s.Registration.TakesWork) {
			c.working++
		}
	}
	return c
}

// canTakeWork reports whether the server takes work unless keelson excludes it.
func canTakeWork(s observed.Server) bool {
	return s.Registration.Active && !s.Registration.ExcludedByUser
}

// decide changes nothing in the capacity.
func (c *capacity) decide(d v1alpha1.Drain, s observed.Server, now time.Time) admission {
	if s.NothingToProtect() {
		return admitted
	}
	if d.Cause == v1alpha1.CauseTeardown {
		// A teardown drains all servers at once, so each of them is among the last.
		if c.jobsMayNeedServers {
			return neededByJobs
		}
		return admitted
	}
	result := c.checkWorkingServers(d, s, now)
	if result == admitted && d.Step == v1alpha1.StepQueued {
		return c.checkPace(d, s)
	}
	return result
}

// checkWorkingServers asks whether the service can do without the server.
func (c *capacity) checkWorkingServers(d v1alpha1.Drain, s observed.Server, now time.Time) admission {
	if !canTakeWork(s) {
		return admitted
	}
	if d.Cause == v1alpha1.CauseNode && c.working <= c.minAvailable {
		return belowMinAvailable
	}
	if c.working > c.target.Config.DataReplicas() {
		return admitted
	}

	// This is one of the last servers. Each new shuffle of a job needs them, so a job and a drain would wait for
	// each other.
	requestExpired := d.Cause == v1alpha1.CauseRequested && now.Sub(s.RemovalRequestedAt()) > LastServerRequestTTL
	switch {
	case c.jobsMayNeedServers:
		return neededByJobs
	case s.Load == nil:
		return lastWithUnknownLoad
	case requestExpired && !c.target.Outdated[s.UID]:
		// An outdated server needs nobody to repeat the request, because the upgrade deletes it.
		return lastAndRequestExpired
	default:
		return admitted
	}
}

// checkPace asks whether another drain may start now.
func (c *capacity) checkPace(d v1alpha1.Drain, s observed.Server) admission {
	limit := c.target.Config.MaxParallel()
	if c.inProgress >= limit {
		return atMaxParallel
	}
	// A broken server does not wait, because the StatefulSet may create no other pod until that one is replaced.
	if d.Cause == v1alpha1.CauseUpgrade && s.Registration.Active && c.inProgress+c.replacing >= limit {
		return awaitingReplacements
	}
	return admitted
}

// explain returns the message of a drain that was not admitted.
func (c *capacity) explain(result admission, s observed.Server) string {
	const lastServers = "it is among the last servers that take work, and is excluded only "
	switch result {
	case belowMinAvailable:
		return fmt.Sprintf("draining it would leave fewer than %d servers taking work (drain.minAvailable); "+
			"evict it to drain it anyway", c.minAvailable)
	case neededByJobs:
		return lastServers + "once no job runs"
	case lastWithUnknownLoad:
		return lastServers + "once no job runs; " + DescribeLoad(s)
	case lastAndRequestExpired:
		return lastServers + "while its deletion or eviction is being repeated"
	case atMaxParallel:
		return fmt.Sprintf("waiting its turn: drain.maxParallel is %d", c.target.Config.MaxParallel())
	default:
		return "waiting for upgraded servers to be Ready and to register"
	}
}

// moveToQueue drops the drain's server IDs, which lifts the exclusion.
func moveToQueue(d *v1alpha1.Drain, message string, now time.Time) {
	since := d.Since
	if d.Step != v1alpha1.StepQueued {
		since = metav1.NewTime(now)
	}
	*d = v1alpha1.Drain{Pod: d.Pod, UID: d.UID, Cause: d.Cause, Step: v1alpha1.StepQueued, Message: message, Since: since}
}
