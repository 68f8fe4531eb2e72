package drain

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
)

// comparePriority is the order in which Admit considers drains. A lower rank goes first.
func comparePriority(x, y v1alpha1.Drain, servers map[types.UID]observed.Server) int {
	serverX, serverY := servers[x.UID], servers[y.UID]
	return cmp.Or(
		cmp.Compare(leavingNodeRank(x), leavingNodeRank(y)),
		cmp.Compare(stepRank(x), stepRank(y)),
		cmp.Compare(causeRank(x), causeRank(y)),
		cmp.Compare(loadRank(x, serverX), loadRank(y, serverY)),
		// The highest ordinal goes first, as in a StatefulSet's own rollout.
		cmp.Compare(serverY.Ordinal(), serverX.Ordinal()),
	)
}

// leavingNodeRank puts NodeLeaving drains last, since a leaving node is only a hint. They are the first to return
// to the queue when too few servers take work. One that is under way keeps its place within maxParallel.
func leavingNodeRank(d v1alpha1.Drain) int {
	if d.Cause == v1alpha1.CauseNode {
		return 1
	}
	return 0
}

// stepRank puts first the drains that have the most to lose by going back to the queue.
func stepRank(d v1alpha1.Drain) int {
	order := []v1alpha1.DrainStep{v1alpha1.StepReleased, v1alpha1.StepEmptying, v1alpha1.StepExcluding, v1alpha1.StepQueued}
	return slices.Index(order, d.Step)
}

// causeRank is the order in which drains leave the queue. Unlike in strongestCause, Requested comes before ScaleDown.
func causeRank(d v1alpha1.Drain) int {
	order := []v1alpha1.DrainCause{
		v1alpha1.CauseTeardown,
		v1alpha1.CauseRequested,
		v1alpha1.CauseScaleDown,
		v1alpha1.CauseUpgrade,
		v1alpha1.CausePreempted,
	}
	return slices.Index(order, d.Cause)
}

// loadRank takes idle servers out of the queue first, so that they do not wait behind a busy one.
func loadRank(d v1alpha1.Drain, s observed.Server) int64 {
	switch {
	case d.Step != v1alpha1.StepQueued || !s.MayBeInUse():
		return 0
	case d.Cause == v1alpha1.CauseScaleDown:
		// A StatefulSet shrinks from the highest ordinal, whatever the load.
		return 0
	case s.Load == nil:
		return math.MaxInt64
	default:
		return 1 + s.Load.Partitions
	}
}
