package ledger

import (
	"maps"
	"slices"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// maxUsages is how many usages a usageSet keeps apart before it merges them into one.
const maxUsages = 48

// usageSet holds the usages that a node may have. The kubelet's true one is within one of them.
type usageSet map[string]kubelet.Usage

func newUsageSet(u kubelet.Usage) usageSet {
	set := usageSet{}
	set.add(u)
	return set
}

func (s usageSet) add(u kubelet.Usage) {
	s[string(u.AppendKey(nil))] = u
	if len(s) <= maxUsages {
		return
	}
	merged := u
	for _, other := range s {
		merged = merged.Or(other)
	}
	clear(s)
	s.add(merged)
}

// sorted lists the usages in an order that does not vary between runs.
func (s usageSet) sorted() []kubelet.Usage {
	all := make([]kubelet.Usage, 0, len(s))
	for _, key := range slices.Sorted(maps.Keys(s)) {
		all = append(all, s[key])
	}
	return all
}

// without returns the usages once a pod has left, from whichever of its places it was in. It does not change s.
func (s usageSet) without(pod *timelinePod) usageSet {
	if len(pod.places) == 0 {
		return s
	}
	after := usageSet{}
	for _, used := range s.sorted() {
		for _, place := range pod.places {
			if rest := used.Minus(pod.charged(place)); rest.Possible() {
				after.add(rest)
			}
		}
	}
	return after
}
