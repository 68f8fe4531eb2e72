package numa

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/platform/panics"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// NUMAScoreFunc rates, from 0 to 100, the zones that the kubelet will choose for a pod.
type NUMAScoreFunc func(m *kubelet.Machine, steps []kubelet.Step) int64

// PreScore skips pods that no node aligns.
func (*TopologyMatch) PreScore(
	ctx context.Context, cycle fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo,
) (status *fwk.Status) {
	defer panics.Recover(ctx, func(err error) { status = fwk.AsStatus(err) })
	if dataOf(cycle).demand == nil {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score rates the worst of the placements that are possible.
func (p *TopologyMatch) Score(
	ctx context.Context, cycle fwk.CycleState, _ *corev1.Pod, info fwk.NodeInfo,
) (_ int64, status *fwk.Status) {
	defer panics.Recover(ctx, func(err error) { status = fwk.AsStatus(err) })
	data := dataOf(cycle)
	if data.demand == nil {
		return 0, nil
	}
	demand := data.demandOn(info.Node().Name)
	options := data.fitOptions(info)
	if demand != data.demand {
		options.Cache = nil
	}
	verdict := p.tracker.Fit(info.Node().Name, demand, options)
	if len(verdict.Choices) == 0 {
		return 0, nil
	}
	worst := fwk.MaxScore
	for _, steps := range verdict.Choices {
		if len(steps) > 0 {
			worst = min(worst, p.score(verdict.Machine, steps))
		}
	}
	return worst, nil
}

// ScoreExtensions is nil: scores are absolute, and already from 0 to 100.
func (*TopologyMatch) ScoreExtensions() fwk.ScoreExtensions { return nil }

func newScoreFunc(strategy settings.ScoringStrategy) NUMAScoreFunc {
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
		return meanOverSteps(weighted(weights, shareTaken))
	default:
		return meanOverSteps(weighted(weights, shareLeft))
	}
}

func shareTaken(request, free int64) int64 { return request * fwk.MaxScore / free }

func shareLeft(request, free int64) int64 { return (free - request) * fwk.MaxScore / free }

// stepScore rates one choice of zones.
type stepScore func(*kubelet.Machine, kubelet.Step) int64

func meanOverSteps(score stepScore) NUMAScoreFunc {
	return func(m *kubelet.Machine, steps []kubelet.Step) (sum int64) {
		for _, step := range steps {
			sum += score(m, step)
		}
		return sum / int64(len(steps))
	}
}

// weighted is the weighted mean over the requested resources. One with no weight counts as 1, as in Katalyst.
func weighted(weights map[corev1.ResourceName]int64, score func(request, free int64) int64) stepScore {
	return func(m *kubelet.Machine, step kubelet.Step) int64 {
		var sum, totalWeight int64
		for r, request := range step.Request {
			if request > 0 {
				weight := max(1, weights[m.Resources[r].Name])
				// Free is a lower bound, and so can be less than a request that fits.
				sum += weight * score(request, max(request, step.Free[r]))
				totalWeight += weight
			}
		}
		return sum / max(1, totalWeight)
	}
}

// balanced falls with the variance of the shares that the step takes.
func balanced(_ *kubelet.Machine, step kubelet.Step) int64 {
	var shares []float64
	for r, request := range step.Request {
		if request > 0 {
			shares = append(shares, float64(request)/float64(max(request, step.Free[r])))
		}
	}
	if len(shares) < 2 {
		return fwk.MaxScore
	}
	var mean, squares float64
	for _, share := range shares {
		mean += share / float64(len(shares))
	}
	for _, share := range shares {
		squares += (share - mean) * (share - mean)
	}
	variance := squares / float64(len(shares)-1)
	return int64((1 - variance) * float64(fwk.MaxScore))
}

// leastNUMANodes takes points off for each zone, and gives half a zone's back if no zones are closer together.
func leastNUMANodes(m *kubelet.Machine, steps []kubelet.Step) int64 {
	widest := 0
	allClosest := true
	for _, step := range steps {
		widest = max(widest, step.Zones.Width())
		allClosest = allClosest && isClosest(m, step.Zones)
	}
	// Machines of up to 8 zones share one scale, so that their scores can be compared.
	pointsPerZone := max(1, fwk.MaxScore/int64(max(8, len(m.Zones))))
	score := fwk.MaxScore - int64(widest)*pointsPerZone
	if allClosest {
		score += pointsPerZone / 2
	}
	return score
}

// isClosest reports whether no set of the same size has its zones closer together.
func isClosest(m *kubelet.Machine, set kubelet.Mask) bool {
	// This is enough for every set of a machine with 8 zones.
	triesLeft := 256
	distance := m.Distance(set)
	for other := range m.ZoneSets(set.Width()) {
		if m.Distance(other) < distance {
			return false
		}
		triesLeft--
		if triesLeft == 0 {
			break
		}
	}
	return true
}
