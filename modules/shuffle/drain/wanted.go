package drain

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
)

// Wanted returns a drain for each server that has a cause to drain. A drain from the previous pass keeps its step,
// a new one is Queued, and one whose cause is gone is dropped.
func Wanted(st *State, target Target, previous List, now time.Time) List {
	var drains List
	before := previous.ByUID()
	for _, s := range st.Servers {
		d := v1alpha1.Drain{Pod: s.Name, UID: s.UID, Step: v1alpha1.StepQueued, Since: metav1.NewTime(now)}
		if old, found := before[s.UID]; found {
			d = *old.DeepCopy()
		}
		cause, hasCause := strongestCause(s, st, target, now)
		switch {
		case hasCause:
			d.Cause = cause
		case s.DeletionTimestamp != nil:
			// A server stays excluded until its pod is gone, whatever became of the cause.
			d.Cause = cmp.Or(d.Cause, v1alpha1.CauseRequested)
		default:
			continue
		}
		drains = append(drains, d)
	}
	return drains
}

func strongestCause(s observed.Server, st *State, target Target, now time.Time) (v1alpha1.DrainCause, bool) {
	switch {
	case st.Teardown:
		return v1alpha1.CauseTeardown, true
	case target.Replicas != nil && s.Ordinal() >= *target.Replicas:
		return v1alpha1.CauseScaleDown, true
	case now.Sub(s.RemovalRequestedAt()) < target.Config.AbandonAfter():
		return v1alpha1.CauseRequested, true
	case target.Outdated[s.UID]:
		return v1alpha1.CauseUpgrade, true
	case s.PreemptorWaiting:
		return v1alpha1.CausePreempted, true
	case s.NodeLeaving:
		return v1alpha1.CauseNode, true
	default:
		return "", false
	}
}
