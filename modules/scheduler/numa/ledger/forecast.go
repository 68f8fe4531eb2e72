package ledger

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// forecast caches a node's replays, and what follows from them, until the node next changes.
type forecast struct {
	// results has one replay for each interpretation that can be right.
	results []replayResult
	// usages and key are for the node as it is, with all of its held pods. They are filled in on first use.
	usages []kubelet.Usage
	key    nodeKey
	// refusals is by shape. Pods that wait ask for the same verdict again and again. Verdicts
	// that fit are not kept, as a burst of mixed pods would leave one for each pod on every node.
	refusals map[string]*Verdict
}

func (f *forecast) mayFail(admission admissionID) bool {
	return slices.ContainsFunc(f.results, func(r replayResult) bool { return r.mayFail.Has(admission) })
}

// forecast replays the node, unless that has been done since its last change. The node must be interpreted.
func (n *node) forecast() *forecast {
	if n.cachedForecast == nil {
		results := n.replayAll(effortLimit)
		n.storePlacements(results)
		n.cachedForecast = &forecast{results: results}
	}
	return n.cachedForecast
}

// replayAll replays each interpretation. It returns at least one result.
func (n *node) replayAll(effort int) (results []replayResult) {
	for _, in := range n.interpretations {
		t := n.timeline(in)
		result, complete := t.replay(effort)
		if !complete {
			result = t.approximate(n.possiblePlacements)
		}
		// An interpretation under which a running pod would have been rejected is wrong.
		if len(result.usages) > 0 {
			results = append(results, result)
		}
	}
	if len(results) == 0 {
		return []replayResult{n.timeline(n.interpretations[0]).approximate(n.possiblePlacements)}
	}
	return results
}

// storePlacements keeps where the replays put each pod, for when a report includes it without saying where.
func (n *node) storePlacements(results []replayResult) {
	defer ExitOnPanic()
	found := map[*podRecord][]kubelet.Placement{}
	for _, result := range results {
		for _, pod := range result.pods {
			if pod.role == replayed {
				found[pod.podRecord] = append(found[pod.podRecord], pod.places...)
			}
		}
	}
	for p, places := range found {
		p.placements = places
	}
	// A pod that one interpretation replays and another includes could be anywhere.
	for _, in := range n.interpretations {
		for p := range in.includes {
			if found[p] != nil {
				p.placements = nil
			}
		}
	}
}

// scenario is what we suppose happens on a node after the pods in flight, and before the pod in question.
type scenario struct {
	// removed pods have gone. So have all terminating pods, if terminatingGone is set.
	removed         []*corev1.Pod
	terminatingGone bool
	// The held pods are then admitted in order, and after them the added ones.
	held  []*podRecord
	added []*kubelet.Demand
}

// isActual reports whether a scenario supposes nothing but the node's own held pods. Only that one is cached.
func (n *node) isActual(s scenario) bool {
	return len(s.removed) == 0 && len(s.added) == 0 && !s.terminatingGone && len(s.held) == len(n.held)
}

// actualForecast is forecast, with its usages and key filled in.
func (n *node) actualForecast() *forecast {
	f := n.forecast()
	if f.usages == nil {
		usages := n.computeUsages(scenario{held: n.held})
		f.key = newNodeKey(n.report.Machine, usages)
		f.usages = usages
	}
	return f
}

// usages lists what the next pod may find in use on the node.
func (n *node) usages(s scenario) []kubelet.Usage {
	if n.isActual(s) {
		return n.actualForecast().usages
	}
	return n.computeUsages(s)
}

// computeUsages is usages without the cache.
func (n *node) computeUsages(s scenario) (all []kubelet.Usage) {
	removed := make([]types.UID, len(s.removed))
	for i, pod := range s.removed {
		removed[i] = kubeletUID(pod)
	}
	var ahead []*kubelet.Demand
	for _, p := range s.held {
		if !slices.Contains(removed, p.uid) {
			ahead = append(ahead, p.demand)
		}
	}
	ahead = append(ahead, s.added...)

	for _, result := range n.forecast().results {
		usages := result.usages
		// The cached timeline must not change, so the pods that stay go into a copy.
		rest := *result.timeline
		rest.pods = make([]*timelinePod, 0, len(result.pods))
		for _, pod := range result.pods {
			supposedGone := slices.Contains(removed, pod.uid) || (s.terminatingGone && pod.terminating())
			if supposedGone && pod.live() {
				usages = usages.without(pod)
			} else {
				rest.pods = append(rest.pods, pod)
			}
		}
		atTheEnd := window{opens: afterInFlight, closes: afterInFlight}
		uncertain := rest.uncertainUsage(atTheEnd, func(*timelinePod) bool { return true })
		for _, demand := range ahead {
			usages, uncertain = n.admitLast(usages, uncertain, demand)
		}
		for _, used := range usages.sorted() {
			all = append(all, used.Plus(uncertain))
		}
	}
	return all
}

// admitLast admits a pod after all others. It returns the new usages, and the new uncertain usage.
func (n *node) admitLast(usages usageSet, uncertain kubelet.Usage, d *kubelet.Demand) (usageSet, kubelet.Usage) {
	after := usageSet{}
	effortLeft := bindEffortLimit
	var initMemory kubelet.Usage
	for _, used := range usages.sorted() {
		prediction := n.report.Machine.Admit(used.Plus(uncertain), d)
		effortLeft -= prediction.Effort
		if effortLeft < 0 || prediction.Incomplete {
			anywhere := kubelet.AnyOf(n.possiblePlacements(d))
			return usages, uncertain.Plus(anywhere.Used.Plus(anywhere.InitKept).Plus(anywhere.InitMemory).OrNothing())
		}
		for _, place := range prediction.Placements {
			after.add(used.Plus(place.Used).Plus(place.InitKept))
			initMemory = initMemory.Or(place.InitMemory)
		}
		if prediction.Refusal != nil {
			after.add(used)
		}
	}
	return after, uncertain.Plus(initMemory)
}
