package shuffle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// fleet is what decides which servers drain.
type fleet struct {
	config   *v1alpha1.ShuffleServerConfig
	members  []member
	teardown bool
	// size is how many servers there should be.
	size int32
	// outdated tells the servers that the upgrade under way has yet to replace.
	outdated func(member) bool
	// replacing counts the upgrade's new servers that are not Ready yet.
	replacing int
}

func (f fleet) cause(m member, now time.Time) v1alpha1.DrainCause {
	switch {
	case f.teardown:
		return v1alpha1.CauseTeardown
	case m.ordinal() >= f.size:
		return v1alpha1.CauseScaleDown
	case now.Sub(m.requestedAt()) < f.config.AbandonAfter():
		return v1alpha1.CauseRequested
	case f.outdated(m):
		return v1alpha1.CauseUpgrade
	case m.nodeLeaving:
		return v1alpha1.CauseNode
	default:
		return ""
	}
}

// selectDrains starts, queues and cancels drains. It does no I/O.
func selectDrains(f fleet, before []v1alpha1.Drain, now time.Time) (drains []v1alpha1.Drain) {
	members := map[types.UID]member{}
	available, busy, awaited := 0, 0, f.replacing
	for _, m := range f.members {
		members[m.UID] = m
		d := v1alpha1.Drain{Pod: m.Name, UID: m.UID, Step: v1alpha1.StepQueued, Since: metav1.NewTime(now)}
		if i := slices.IndexFunc(before, func(old v1alpha1.Drain) bool { return old.UID == m.UID }); i >= 0 {
			d = *before[i].DeepCopy()
		}
		// A server stays excluded until its pod is gone, whatever became of the cause.
		if cause := f.cause(m, now); cause != "" || m.DeletionTimestamp == nil {
			d.Cause = cause
		} else if d.Cause == "" {
			d.Cause = v1alpha1.CauseRequested
		}
		if m.ready() && (d.Cause == "" || d.Cause == v1alpha1.CauseNode || d.Step == v1alpha1.StepQueued) {
			available++
		}
		if d.Cause == "" {
			continue
		}
		if d.Step == v1alpha1.StepExcluding || d.Step == v1alpha1.StepEmptying {
			busy++
		} else if d.Step == v1alpha1.StepReleased && f.outdated(m) {
			awaited++
		}
		drains = append(drains, d)
	}
	slices.SortFunc(drains, func(a, b v1alpha1.Drain) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(members[b.UID].ordinal(), members[a.UID].ordinal()))
	})

	budget := f.config.MaxParallel()
	for i := range drains {
		d, m := &drains[i], members[drains[i].UID]
		queued, free := d.Step == v1alpha1.StepQueued, f.teardown || m.stopped() != ""
		switch {
		case !free && d.Cause == v1alpha1.CauseNode && m.ready() && available <= f.config.MinAvailable():
			requeue(d, fmt.Sprintf("draining it would leave fewer than %d servers taking work; evict it to drain it anyway", f.config.MinAvailable()), now)
			continue
		case !queued:
		case !free && busy >= budget:
			d.Message = fmt.Sprintf("waiting its turn: drain.maxParallel is %d", budget)
			continue
		// The StatefulSet may not create the awaited ones until an unready server is replaced.
		case !free && d.Cause == v1alpha1.CauseUpgrade && m.ready() && busy+awaited >= budget:
			d.Message = "waiting for upgraded servers to be Ready"
			continue
		default:
			d.Step, d.Since = v1alpha1.StepExcluding, metav1.NewTime(now)
			busy++
		}
		if m.ready() && (queued || d.Cause == v1alpha1.CauseNode) {
			available--
		}
	}
	slices.SortFunc(drains, func(a, b v1alpha1.Drain) int { return cmp.Compare(members[a.UID].ordinal(), members[b.UID].ordinal()) })
	return drains
}

// rank puts the strongest cause first, and within a cause the drains under way.
func rank(d v1alpha1.Drain) int {
	order := 2 * slices.Index([]v1alpha1.DrainCause{
		v1alpha1.CauseTeardown, v1alpha1.CauseRequested, v1alpha1.CauseScaleDown, v1alpha1.CauseUpgrade, v1alpha1.CauseNode,
	}, d.Cause)
	if d.Step == v1alpha1.StepQueued {
		order++
	}
	return order
}

func requeue(d *v1alpha1.Drain, why string, now time.Time) {
	if d.Step != v1alpha1.StepQueued {
		d.Since = metav1.NewTime(now)
	}
	d.Step, d.Message, d.ServerIDs, d.ExcludedAt = v1alpha1.StepQueued, why, nil, nil
}
