package kubelet

import (
	"cmp"
	"slices"
)

// maxZonesToMerge is the kubelet's default limit on zones. Past it, merging every set with
// every other costs too much, so a pod that needs such a merge is refused.
const maxZonesToMerge = 8

// mergeHints is the choice of best-effort when no set is preferred. The candidates are the
// intersections of one hint from each resource. It mirrors HintMerger.Merge, and returns 0
// if some resource has no hint at all.
func (a *attempt) mergeHints(want []int64) Mask {
	if len(a.Zones) > maxZonesToMerge {
		return 0
	}
	candidates := []Mask{a.AllZones()}
	// widestNeed is the most zones that any one resource needs, as in maxOfMinAffinityCounts.
	widestNeed := 0
	// Memory and every size of hugepage have the same hints.
	var memoryHints []Mask
	for r, amount := range want {
		if amount == 0 {
			continue
		}
		var hints []Mask
		if a.Resources[r].Kind == Memory {
			if memoryHints == nil {
				memoryHints = a.offeredSets(a.onlyMemory(want), a.AllZones())
			}
			hints = memoryHints
		} else {
			alone := make([]int64, len(want))
			alone[r] = amount
			hints = a.offeredSets(alone, a.hintedZones(r))
		}
		if len(hints) == 0 {
			return 0
		}
		widestNeed = max(widestNeed, hints[0].Width())
		candidates = a.intersections(candidates, hints)
	}
	if len(candidates) == 0 {
		return a.AllZones()
	}
	return slices.MinFunc(candidates, func(x, y Mask) int { return a.compareCandidates(x, y, widestNeed) })
}

// compareCandidates puts the better set first, as HintMerger.compare does. The best width
// is widestNeed. Then come the narrower ones, widest first, and then the wider ones.
func (m *Machine) compareCandidates(x, y Mask, widestNeed int) int {
	rank := func(set Mask) int {
		if set.Width() > widestNeed {
			return set.Width()
		}
		return widestNeed - set.Width()
	}
	order := cmp.Compare(rank(x), rank(y))
	if order == 0 && m.PreferClosest {
		order = m.compareDistances(x, y)
	}
	return cmp.Or(order, cmp.Compare(x, y))
}

// offeredSets lists the subsets of among for which want has a hint, narrowest first.
func (a *attempt) offeredSets(want []int64, among Mask) (sets []Mask) {
	for width := 1; width <= among.Width(); width++ {
		for set := range a.ZoneSets(width) {
			if set&^among == 0 && a.decideOffered(set, want) {
				sets = append(sets, set)
			}
		}
	}
	return sets
}

// hintedZones is the zones that a resource's hints are made of. It gives the same answer for a whole run.
func (a *attempt) hintedZones(r int) Mask {
	if a.Resources[r].Kind == CPU {
		return zonesWithAny(a.Resources[r].Capacity)
	}
	if a.deviceZones[r] == 0 {
		a.deviceZones[r] = a.decideDeviceZones(a.Resources[r])
	}
	return a.deviceZones[r]
}

func zonesWithAny(amounts []int64) (set Mask) {
	for zone, amount := range amounts {
		if amount > 0 {
			set |= 1 << zone
		}
	}
	return set
}

// decideDeviceZones follows both kinds of device manager, unless it knows which it has. That of 1.34
// hints at every zone, and that of 1.37 only at the zones that have the device, healthy or not.
func (a *attempt) decideDeviceZones(device Resource) Mask {
	sure := zonesWithAny(device.Allocatable)
	possible := zonesWithAny(device.Capacity) &^ sure
	if device.Drift != 0 {
		possible = a.AllZones() &^ sure
	}
	if !a.HintsOnlyAtDevices && sure|possible != a.AllZones() && a.branches.answer() {
		return a.AllZones()
	}
	for zone := range possible.Zones() {
		if a.branches.answer() {
			sure |= 1 << zone
		}
	}
	return sure
}

// intersections lists each distinct, non-empty intersection of one of xs with one of ys.
func (a *attempt) intersections(xs, ys []Mask) (all []Mask) {
	var seen [1 << maxZonesToMerge]bool
	for _, x := range xs {
		a.effort += len(ys) / 16
		for _, y := range ys {
			if both := x & y; both != 0 && !seen[both] {
				seen[both] = true
				all = append(all, both)
			}
		}
	}
	return all
}
