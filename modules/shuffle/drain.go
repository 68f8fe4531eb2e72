package shuffle

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// lastServerRequest is how long a last server stays excluded for a request that is not repeated. A new job
// that finds no server is invisible to us, and tries again after 65 seconds.
const lastServerRequest = time.Minute

func (p *plan) cause(m member, now time.Time) v1alpha1.DrainCause {
	switch {
	case p.teardown:
		return v1alpha1.CauseTeardown
	case m.ordinal() >= p.size:
		return v1alpha1.CauseScaleDown
	case now.Sub(m.requestedAt()) < p.config.AbandonAfter():
		return v1alpha1.CauseRequested
	case p.outdated(m):
		return v1alpha1.CauseUpgrade
	case m.preempted:
		return v1alpha1.CausePreempted
	case m.nodeLeaving:
		return v1alpha1.CauseNode
	default:
		return ""
	}
}

// wantedDrains has a drain for each server with a cause. A new one is queued, and one whose cause is gone is dropped.
func (p *plan) wantedDrains(members []member, before []v1alpha1.Drain, now time.Time) []v1alpha1.Drain {
	var drains []v1alpha1.Drain
	for _, m := range members {
		d := v1alpha1.Drain{Pod: m.Name, UID: m.UID, Step: v1alpha1.StepQueued, Since: metav1.NewTime(now)}
		if i := slices.IndexFunc(before, func(old v1alpha1.Drain) bool { return old.UID == m.UID }); i >= 0 {
			d = *before[i].DeepCopy()
		}
		cause := p.cause(m, now)
		// A server stays excluded until its pod is gone, whatever became of the cause.
		if m.DeletionTimestamp != nil {
			cause = cmp.Or(cause, d.Cause, v1alpha1.CauseRequested)
		}
		if cause != "" {
			d.Cause = cause
			drains = append(drains, d)
		}
	}
	return drains
}

// drainBudget is what is left for the drains that have yet to be considered.
type drainBudget struct {
	config   *v1alpha1.ShuffleServerConfig
	outdated func(member) bool
	// jobsNeedServers says that a job may be running, and that a coordinator can give it a server.
	jobsNeedServers bool
	minAvailable    int
	// working counts the servers that take work, or would if no further drain were admitted.
	working int
	// inProgress counts the drains that are neither queued nor released.
	inProgress int
	// awaited counts the servers that an upgrade has released, and whose replacement takes no work yet.
	awaited int
}

// admitDrains lets drains leave the queue, and puts back those that would leave too few servers taking work.
func (p *plan) admitDrains(o *observation, now time.Time) {
	members := map[types.UID]member{}
	for _, m := range o.members {
		members[m.UID] = m
	}
	budget := p.newBudget(o, members)
	slices.SortFunc(p.drains, func(a, b v1alpha1.Drain) int { return compareTurns(a, b, members) })
	for i := range p.drains {
		d := &p.drains[i]
		m := members[d.UID]
		if why := budget.objection(*d, m, now); why != "" {
			requeue(d, why, now)
			continue
		}
		if d.Step == v1alpha1.StepQueued {
			d.Step = v1alpha1.StepExcluding
			d.Since = metav1.NewTime(now)
			budget.inProgress++
		}
		if m.couldWork() {
			budget.working--
		}
	}
	slices.SortFunc(p.drains, func(a, b v1alpha1.Drain) int { return cmp.Compare(members[a.UID].ordinal(), members[b.UID].ordinal()) })
}

func (p *plan) newBudget(o *observation, members map[types.UID]member) *drainBudget {
	budget := &drainBudget{
		config:          p.config,
		outdated:        p.outdated,
		jobsNeedServers: o.jobsNeedServers(),
		minAvailable:    p.config.MinAvailable(len(members)),
		awaited:         p.replacing,
	}
	if p.rollout != nil {
		// Servers that are missing, perhaps because their nodes were drained, count as unavailable.
		budget.minAvailable = p.config.MinAvailable(int(p.size))
	}
	draining := map[types.UID]bool{}
	for _, d := range p.drains {
		draining[d.UID] = true
		switch {
		case d.Step == v1alpha1.StepExcluding || d.Step == v1alpha1.StepEmptying:
			budget.inProgress++
		case d.Step == v1alpha1.StepReleased && p.outdated(members[d.UID]):
			budget.awaited++
		}
	}
	for _, m := range members {
		// A server whose drain was cancelled counts only once a coordinator has noticed.
		if m.couldWork() && (draining[m.UID] || m.registration.assigned) {
			budget.working++
		}
	}
	return budget
}

// couldWork reports whether the server takes work unless keelson excludes it.
func (m member) couldWork() bool { return m.registration.active && !m.registration.barred }

// objection says why a drain has to be in the queue, or is empty if it may go on.
func (b *drainBudget) objection(d v1alpha1.Drain, m member, now time.Time) string {
	if m.stopped() != "" {
		return ""
	}
	// Each new shuffle of a job needs a server. Without one, the job and the drain would wait for each other.
	const lastServers = "it is among the last servers that take work, and is excluded only once no job runs"
	if d.Cause == v1alpha1.CauseTeardown {
		if b.jobsNeedServers {
			return lastServers
		}
		return ""
	}
	if m.couldWork() && d.Cause == v1alpha1.CauseNode && b.working <= b.minAvailable {
		return fmt.Sprintf("draining it would leave fewer than %d servers taking work (drain.minAvailable); evict it to drain it anyway", b.minAvailable)
	}
	if m.couldWork() && b.working <= b.config.DataReplicas() {
		switch {
		case b.jobsNeedServers:
			return lastServers
		case m.load == nil:
			return lastServers + "; " + waitsFor(m)
		// An outdated server needs nobody to repeat the request, as the upgrade deletes it.
		case d.Cause == v1alpha1.CauseRequested && !b.outdated(m) && now.Sub(m.requestedAt()) > lastServerRequest:
			return "it is among the last servers that take work, and is excluded only while its deletion or eviction is being repeated"
		}
	}

	if d.Step != v1alpha1.StepQueued {
		return ""
	}
	limit := b.config.MaxParallel()
	if b.inProgress >= limit {
		return fmt.Sprintf("waiting its turn: drain.maxParallel is %d", limit)
	}
	// A broken server does not wait, as the StatefulSet may not create the awaited ones until it is replaced.
	if d.Cause == v1alpha1.CauseUpgrade && m.registration.active && b.inProgress+b.awaited >= limit {
		return "waiting for upgraded servers to be Ready and to register"
	}
	return ""
}

// compareTurns orders the drains by their claim on the budget.
func compareTurns(a, b v1alpha1.Drain, members map[types.UID]member) int {
	return cmp.Or(
		// A leaving node is only a hint, and gives way to every other cause.
		cmp.Compare(oneIf(a.Cause == v1alpha1.CauseNode), oneIf(b.Cause == v1alpha1.CauseNode)),
		cmp.Compare(stepRank(a), stepRank(b)),
		cmp.Compare(causeRank(a), causeRank(b)),
		cmp.Compare(loadRank(a, members[a.UID]), loadRank(b, members[b.UID])),
		cmp.Compare(members[b.UID].ordinal(), members[a.UID].ordinal()),
	)
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// stepRank puts first the drains that have the most to lose by going back to the queue.
func stepRank(d v1alpha1.Drain) int {
	return slices.Index([]v1alpha1.DrainStep{v1alpha1.StepReleased, v1alpha1.StepEmptying, v1alpha1.StepExcluding, v1alpha1.StepQueued}, d.Step)
}

func causeRank(d v1alpha1.Drain) int {
	return slices.Index([]v1alpha1.DrainCause{
		v1alpha1.CauseTeardown, v1alpha1.CauseRequested, v1alpha1.CauseScaleDown, v1alpha1.CauseUpgrade, v1alpha1.CausePreempted,
	}, d.Cause)
}

// loadRank takes idle servers out of the queue first, so that they do not wait behind a busy one.
func loadRank(d v1alpha1.Drain, m member) int64 {
	switch {
	// A StatefulSet shrinks from the top, whatever the load.
	case d.Step != v1alpha1.StepQueued || d.Cause == v1alpha1.CauseScaleDown || !m.mayBeInUse():
		return 0
	case m.load == nil:
		return math.MaxInt64
	default:
		return 1 + m.load.Partitions
	}
}

func requeue(d *v1alpha1.Drain, why string, now time.Time) {
	since := d.Since
	if d.Step != v1alpha1.StepQueued {
		since = metav1.NewTime(now)
	}
	*d = v1alpha1.Drain{Pod: d.Pod, UID: d.UID, Cause: d.Cause, Step: v1alpha1.StepQueued, Message: why, Since: since}
}
