package ledger

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// scenario is what we suppose happens on a node after the pods in flight, and before the pod in question.
type scenario struct {
	// removed pods have gone. So have all terminating pods, if terminatingGone is set.
	removed         []*corev1.Pod
	terminatingGone bool
	// The held pods are then admitted in order, after them the pod's own gang, and last the added ones.
	held  []*podRecord
	gang  []*kubelet.Demand
	added []*kubelet.Demand
	// reserving says that the pod's node has been chosen, so that maxHeld no longer applies. A gang's binds all come at once.
	reserving bool
}

// outlook is what the next pod may find on the node, in some scenario.
type outlook struct {
	usages []kubelet.Usage
	// regrants has those of the node's pods. Every usage includes their memory.
	regrants []kubelet.Regrant
}

// regrantSet keeps one of each kind of regrant, as equal ones need the same check.
type regrantSet map[string]kubelet.Regrant

func (s regrantSet) add(g kubelet.Regrant) {
	if !g.Memory.IsZero() {
		s[string(g.AppendKey(nil))] = g
	}
}

// isActual reports whether a scenario supposes nothing but the node's own held pods. Only that one is cached.
func (n *node) isActual(s scenario) bool {
	return len(s.removed) == 0 && len(s.gang) == 0 && len(s.added) == 0 && !s.terminatingGone && len(s.held) == len(n.held)
}

// actualForecast is forecast, with its outlook and key filled in.
func (n *node) actualForecast() *forecast {
	f := n.forecast()
	if f.actual == nil {
		actual := n.outlookAfter(f.results, scenario{held: n.held})
		f.key = newNodeKey(n.report, actual)
		f.actual = actual
	}
	return f
}

// outlook returns a value that may be shared, so do not change it.
func (n *node) outlook(s scenario) *outlook {
	if n.isActual(s) {
		return n.actualForecast().actual
	}
	return n.outlookAfter(n.forecast().results, s)
}

// outlookAfter applies a scenario to the ends of the given replays.
func (n *node) outlookAfter(results []replayResult, s scenario) *outlook {
	removed := make([]types.UID, len(s.removed))
	for i, pod := range s.removed {
		removed[i] = kubelet.UIDOf(pod)
	}
	var ahead []*kubelet.Demand
	for _, p := range s.held {
		if !slices.Contains(removed, p.uid) {
			ahead = append(ahead, p.demand)
		}
	}
	ahead = slices.Concat(ahead, s.gang, s.added)

	o := &outlook{}
	regrants := regrantSet{}
	for _, result := range results {
		usages := result.usages
		// The cached timeline must not change, so the pods that stay go into a copy.
		rest := *result.timeline
		rest.pods = make([]*timelinePod, 0, len(result.pods))
		for _, pod := range result.pods {
			supposedGone := slices.Contains(removed, pod.uid) || (s.terminatingGone && pod.terminating())
			if supposedGone && pod.live() {
				usages = usages.without(pod)
				continue
			}
			rest.pods = append(rest.pods, pod)
			if !pod.terminating() {
				regrants.add(pod.anyPlace.Regrant)
			}
		}
		atTheEnd := window{opens: afterInFlight, closes: afterInFlight}
		uncertain := rest.uncertainUsage(atTheEnd, func(*timelinePod) bool { return true })
		for _, demand := range ahead {
			usages, uncertain = n.admitLast(usages, uncertain, demand, regrants)
		}
		var pairedCPUs []int64
		if len(ahead) == 0 && len(rest.pods) == len(result.pods) && result.asReported() {
			pairedCPUs = result.pairedCPUs
		}
		for _, used := range usages.sorted() {
			o.usages = append(o.usages, used.Plus(uncertain).WithPairedCPUs(pairedCPUs))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(regrants)) {
		o.regrants = append(o.regrants, regrants[key])
	}
	return o
}

// admitLast admits a pod after all others, and adds to regrants. It returns the new usages, and the new uncertain usage.
func (n *node) admitLast(
	usages usageSet, uncertain kubelet.Usage, d *kubelet.Demand, regrants regrantSet,
) (usageSet, kubelet.Usage) {
	after := usageSet{}
	effortLeft := bindEffortLimit
	var initMemory kubelet.Usage
	for _, used := range usages.sorted() {
		prediction := n.report.Machine.Admit(used.Plus(uncertain), d)
		effortLeft -= prediction.Effort
		if effortLeft < 0 || prediction.Incomplete {
			anywhere := kubelet.AnyOf(n.possiblePlacements(d))
			regrants.add(anywhere.Regrant)
			return usages, uncertain.Plus(anywhere.Used.Plus(anywhere.InitKept).Plus(anywhere.AnyInitMemory()).OrNothing())
		}
		for _, place := range prediction.Placements {
			after.add(used.Plus(place.Used).Plus(place.InitKept))
			initMemory = initMemory.Or(place.AnyInitMemory())
			regrants.add(place.Regrant)
		}
		if prediction.Refusal != nil {
			after.add(used)
		}
	}
	return after, uncertain.Plus(initMemory)
}
