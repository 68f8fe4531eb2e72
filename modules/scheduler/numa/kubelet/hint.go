package kubelet

import (
	"cmp"
	"slices"
)

// hint is the topology manager's TopologyHint. An empty set means that any zones will do.
type hint struct {
	set       Mask
	preferred bool
}

// bestHint chooses zones for a request, and says whether the policy admits it.
// It mirrors the Merge method of the topology manager's policies.
func (a *attempt) bestHint(want []int64) (chosen hint, admitted bool) {
	if !anyPositive(want) {
		return hint{preferred: true}, true
	}
	if a.Policy != None {
		if set := a.preferredSet(want); set != 0 {
			a.recordStep(set, want)
			return hint{set: set, preferred: true}, true
		}
	}
	if a.enforces() {
		return hint{}, false
	}
	a.recordStep(a.setToScore(want), want)
	// CPUs and devices spill out of their hint, so without memory no choice of
	// zones can fail. It is cheaper to let the grants land anywhere.
	if a.Policy == None || !anyPositive(a.onlyMemory(want)) {
		return hint{}, true
	}
	set := a.mergeHints(want)
	return hint{set: set}, set != 0
}

// preferredSet finds the first set that every resource both offers and prefers, or returns 0.
// The kubelet takes the product of all hints. Trying the sets of one width gives the same answer.
func (a *attempt) preferredSet(want []int64) Mask {
	width, agreed := a.commonWidth(want)
	if !agreed || (a.Policy == SingleNUMANode && width > 1) {
		return 0
	}
	if a.PreferClosest && a.Policy != SingleNUMANode {
		return a.closestSet(width, want)
	}
	for set := range a.ZoneSets(width) {
		if a.decideOffered(set, want) {
			return set
		}
		if a.abandoned() {
			break
		}
	}
	return 0
}

// closestSet is preferredSet under prefer-closest-numa-nodes. It mirrors NUMAInfo.Closest.
func (a *attempt) closestSet(width int, want []int64) Mask {
	var sets []Mask
	for set := range a.ZoneSets(width) {
		a.effort += width
		if a.effort > effortLimit {
			return 0
		}
		sets = append(sets, set)
	}
	slices.SortStableFunc(sets, a.compareDistances)
	for _, set := range sets {
		if a.decideOffered(set, want) {
			return set
		}
	}
	return 0
}

func (m *Machine) compareDistances(x, y Mask) int { return cmp.Compare(m.Distance(x), m.Distance(y)) }

// commonWidth is the number of zones that all of the wanted resources prefer, if they agree.
func (a *attempt) commonWidth(want []int64) (width int, agreed bool) {
	for r, amount := range want {
		if amount == 0 {
			continue
		}
		own := a.preferredWidth(r, want)
		if width != 0 && own != width {
			return 0, false
		}
		width = own
	}
	return width, true
}

// preferredWidth is the number of zones that a resource prefers. The managers work
// it out as if the machine were empty, and the CPU manager counts reserved CPUs too.
func (a *attempt) preferredWidth(r int, want []int64) int {
	if a.Resources[r].Kind == Memory {
		return a.memoryWidth(a.onlyMemory(want))
	}
	return fewestZones(a.Resources[r].Capacity, want[r])
}

// decideOffered answers whether every wanted resource has a hint for the set. It mirrors
// generateCPUTopologyHints, generateDeviceTopologyHints and the memory manager's calculateHints.
func (a *attempt) decideOffered(set Mask, want []int64) bool {
	conditions := make([]condition, 0, 8)
	wantsMemory := false
	for r, amount := range want {
		if amount == 0 {
			continue
		}
		available := a.amountsOf(a.available, r)
		if a.Resources[r].Kind == Memory {
			wantsMemory = true
			conditions = append(conditions, atLeast(available, set, max(0, amount-a.memory.reusableOn(set, r))))
			continue
		}
		a.limitReusable(r)
		// A hint must include every zone in which an init container left reusable CPUs or devices.
		noneReusableElsewhere := nothingIn(a.amountsOf(a.reusable, r), a.AllZones()&^set)
		conditions = append(conditions, atLeast(available, set, amount), noneReusableElsewhere)
	}
	if wantsMemory && a.cannotBeGroup(set) {
		// To branch on the amounts would be wasted, and eight zones have 247 such sets.
		a.effort++
		return false
	}
	if !a.decide(conditions...) {
		return false
	}
	return !wantsMemory || a.decideMemoryGroupsAllow(set)
}

// maxSetsToScore bounds the search of setToScore, whose result decides no verdict.
const maxSetsToScore = 256

// setToScore is the narrowest set that certainly has room. Scoring uses
// it where the kubelet promises no set.
func (a *attempt) setToScore(want []int64) Mask {
	tries := 0
	for width := 1; width < len(a.Zones); width++ {
		for set := range a.ZoneSets(width) {
			tries++
			if tries > maxSetsToScore {
				return a.AllZones()
			}
			if a.certainlyHasRoom(set, want) {
				return set
			}
		}
	}
	return a.AllZones()
}

func (a *attempt) certainlyHasRoom(set Mask, want []int64) bool {
	for r, amount := range want {
		if a.AmountIn(a.available, r, set).Lo < amount {
			return false
		}
	}
	return true
}
