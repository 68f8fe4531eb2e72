package numa

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// NUMAScoreFunc rates, from 0 to 100, the zones that the kubelet will choose for a pod.
type NUMAScoreFunc func(m *kubelet.Machine, steps []kubelet.Step) int64

// PreScore skips pods that no node aligns.
func (*TopologyMatch) PreScore(_ context.Context, cycle fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if stateOf(cycle).demand == nil {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score takes the worst of the placements that are possible.
func (p *TopologyMatch) Score(_ context.Context, cycle fwk.CycleState, _ *corev1.Pod, info fwk.NodeInfo) (int64, *fwk.Status) {
	s := stateOf(cycle)
	if s.demand == nil {
		return 0, nil
	}
	v := p.tracker.Fit(info.Node().Name, s.demand, ledger.Change{Memo: s.memo})
	if len(v.Choices) == 0 {
		return 0, nil
	}
	worst := fwk.MaxScore
	for _, steps := range v.Choices {
		if len(steps) > 0 {
			worst = min(worst, p.score(v.Machine, steps))
		}
	}
	return worst, nil
}

// ScoreExtensions is nil: scores are absolute, and already from 0 to 100.
func (*TopologyMatch) ScoreExtensions() fwk.ScoreExtensions { return nil }

func scoreFunc(strategy settings.ScoringStrategy) NUMAScoreFunc {
	weights := map[corev1.ResourceName]int64{}
	for _, r := range strategy.Resources {
		weights[r.Name] = r.Weight
	}
	switch strategy.Type {
	case settings.LeastNUMANodes:
		return leastNUMANodes
	case settings.BalancedAllocation:
		return meanOverSteps(balanced)
	case settings.MostAllocated:
		return meanOverSteps(weighted(weights, func(request, free int64) int64 { return request * fwk.MaxScore / free }))
	default:
		return meanOverSteps(weighted(weights, func(request, free int64) int64 { return (free - request) * fwk.MaxScore / free }))
	}
}

type stepScore func(*kubelet.Machine, kubelet.Step) int64

func meanOverSteps(score stepScore) NUMAScoreFunc {
	return func(m *kubelet.Machine, steps []kubelet.Step) (sum int64) {
		for _, step := range steps {
			sum += score(m, step)
		}
		return sum / int64(len(steps))
	}
}

// weighted counts a resource with no weight as 1, as Katalyst does.
func weighted(weights map[corev1.ResourceName]int64, score func(request, free int64) int64) stepScore {
	return func(m *kubelet.Machine, step kubelet.Step) int64 {
		var sum, total int64
		for r, request := range step.Request {
			if request > 0 {
				weight := max(1, weights[m.Resources[r].Name])
				sum, total = sum+weight*score(request, max(request, step.Free[r])), total+weight
			}
		}
		return sum / max(1, total)
	}
}

// balanced falls with the variance of the shares that the step takes.
func balanced(_ *kubelet.Machine, step kubelet.Step) int64 {
	var shares []float64
	var mean, squares float64
	for r, request := range step.Request {
		if request > 0 {
			shares = append(shares, float64(request)/float64(max(request, step.Free[r])))
		}
	}
	if len(shares) < 2 {
		return fwk.MaxScore
	}
	for _, share := range shares {
		mean += share / float64(len(shares))
	}
	for _, share := range shares {
		squares += (share - mean) * (share - mean)
	}
	return int64((1 - squares/float64(len(shares)-1)) * float64(fwk.MaxScore))
}

// leastNUMANodes favours few zones, and among sets of one size the closest.
func leastNUMANodes(m *kubelet.Machine, steps []kubelet.Step) int64 {
	widest, closest := 0, true
	for _, step := range steps {
		widest, closest = max(widest, step.Zones.Width()), closest && isClosest(m, step.Zones)
	}
	stride := max(1, fwk.MaxScore/int64(max(8, len(m.Zones))))
	score := fwk.MaxScore - int64(widest)*stride
	if closest {
		score += stride / 2
	}
	return score
}

// isClosest gives up after as many sets as eight zones have.
func isClosest(m *kubelet.Machine, set kubelet.Mask) bool {
	distance, tries := m.Distance(set), 0
	for other := range m.Sets(set.Width()) {
		if m.Distance(other) < distance {
			return false
		}
		if tries++; tries == 256 {
			break
		}
	}
	return true
}
