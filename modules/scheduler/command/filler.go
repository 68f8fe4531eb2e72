package command

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
)

// filler adds copies of one pod to nodes until no more fit.
type filler struct {
	simulator *kubescheduler.Simulator
	pod       *corev1.Pod
	byTotals  bool
}

func (f filler) try(ctx context.Context) *kubescheduler.Attempt {
	attempt := f.simulator.Try(ctx, f.pod)
	if f.byTotals {
		attempt.IgnoreZones()
	}
	return attempt
}

// looksAtOtherPods says that a copy on one node can change the verdict on another, so that each copy needs its own attempt.
func (f filler) looksAtOtherPods() bool {
	spec := f.pod.Spec
	byAffinity := spec.Affinity != nil && (spec.Affinity.PodAffinity != nil || spec.Affinity.PodAntiAffinity != nil)
	return byAffinity || len(spec.TopologySpreadConstraints) > 0 || mayUseClaims(f.pod) || usesStorage(f.pod)
}

// count leaves the nodes as they were. If it can, it fills them one at a time, and so needs no memory for all of the copies.
func (f filler) count(ctx context.Context, nodes []fwk.NodeInfo) (total int) {
	if f.looksAtOtherPods() {
		count, undo := f.fill(ctx, nodes)
		undo()
		return count
	}
	attempt := f.try(ctx)
	for _, node := range nodes {
		total += attempt.CountOn(ctx, node, mostCounted-total)
	}
	return total
}

// fill gives each node one copy in turn, as a spread constraint may need.
func (f filler) fill(ctx context.Context, nodes []fwk.NodeInfo) (count int, undo func()) {
	var undos []func()
	attempt := f.try(ctx)
	for before := -1; len(undos) > before; {
		before = len(undos)
		for _, node := range nodes {
			if len(undos) == mostCounted || !attempt.On(ctx, node).IsSuccess() {
				continue
			}
			undos = append(undos, attempt.Add(ctx, node.Node().Name))
			if f.looksAtOtherPods() {
				attempt = f.try(ctx)
			}
		}
	}
	return len(undos), func() { undoAll(undos) }
}

func undoAll(undos []func()) {
	for _, undo := range slices.Backward(undos) {
		undo()
	}
}
