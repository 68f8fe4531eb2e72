package kubelet

import (
	"cmp"
	"slices"
)

// mergeableZones is the kubelet's default limit. Past it, merging every set with
// every other costs too much, and a pod that needs such a merge is refused.
const mergeableZones = 8

// hint is the topology manager's answer. An empty set means no affinity.
type hint struct {
	set       Mask
	preferred bool
}

// hint chooses zones for a request, or returns false if the policy rejects it.
func (a *attempt) hint(want []int64) (hint, bool) {
	if !asks(want) {
		return hint{preferred: true}, true
	}
	if a.Policy != None {
		if set := a.preferredSet(want); set != 0 {
			a.record(set, want)
			return hint{set, true}, true
		}
	}
	if a.Policy == SingleNUMANode || a.Policy == Restricted {
		return hint{}, false
	}
	a.record(a.narrowestSure(want), want)
	// Without memory the choice cannot fail, so the grants may land anywhere.
	if a.Policy == None || !asks(a.memoryOf(want)) {
		return hint{}, true
	}
	set := a.merge(want)
	return hint{set: set}, set != 0
}

// preferredSet finds the first set that every resource both offers and prefers.
func (a *attempt) preferredSet(want []int64) Mask {
	width, agreed := a.commonWidth(want)
	if !agreed || a.Policy == SingleNUMANode && width > 1 {
		return 0
	}
	if a.PreferClosest && a.Policy != SingleNUMANode {
		return a.closestSet(width, want)
	}
	for set := range a.Sets(width) {
		if a.offers(set, want) {
			return set
		}
		if a.gaveUp() {
			break
		}
	}
	return 0
}

func (a *attempt) closestSet(width int, want []int64) Mask {
	var all []Mask
	for set := range a.Sets(width) {
		if a.effort += width; a.effort > effortLimit {
			return 0
		}
		all = append(all, set)
	}
	slices.SortStableFunc(all, a.byDistance)
	if i := slices.IndexFunc(all, func(set Mask) bool { return a.offers(set, want) }); i >= 0 {
		return all[i]
	}
	return 0
}

func (a *attempt) gaveUp() bool { return a.impossible || a.effort > effortLimit }

func (a *attempt) byDistance(x, y Mask) int { return cmp.Compare(a.Distance(x), a.Distance(y)) }

// commonWidth is false if the resources prefer sets of different sizes.
func (a *attempt) commonWidth(want []int64) (width int, agreed bool) {
	for r, amount := range want {
		if amount > 0 {
			own := a.width(r, want)
			if width != 0 && own != width {
				return 0, false
			}
			width = own
		}
	}
	return width, true
}

// width is the size of set that a resource prefers. It is judged on the empty
// machine, and for CPUs it counts the reserved ones.
func (a *attempt) width(r int, want []int64) int {
	if a.Resources[r].Kind == Memory {
		return a.memoryWidth(a.memoryOf(want))
	}
	return fewestZones(a.Resources[r].Capacity, want[r])
}

// offers reports whether every resource in want has a hint for the set.
func (a *attempt) offers(set Mask, want []int64) bool {
	claims, memory := make([]claim, 0, 8), false
	for r, amount := range want {
		switch pool := a.spread(a.pool, r); {
		case amount == 0:
		case a.Resources[r].Kind == Memory:
			claims, memory = append(claims, atLeast(pool, set, max(0, amount-a.memory.reusableOn(set, r)))), true
		default:
			// What init containers left behind pins later containers to its zones.
			claims = append(claims, atLeast(pool, set, amount), none(a.spread(a.reusable, r), a.All()&^set))
		}
	}
	return a.holds(claims...) && (!memory || a.memoryMayUse(set))
}

// merge is the best-effort choice when nothing is preferred: of the intersections
// of one hint from each resource, the nearest in size to what the widest needs.
func (a *attempt) merge(want []int64) Mask {
	if len(a.Zones) > mergeableZones {
		return 0
	}
	merged, target := []Mask{a.All()}, 0
	var memoryHints []Mask
	for r, amount := range want {
		if amount == 0 {
			continue
		}
		var hints []Mask
		if a.Resources[r].Kind != Memory {
			single := make([]int64, len(want))
			single[r] = amount
			hints = a.hints(single, a.zonesWith(r))
		} else if hints = memoryHints; hints == nil {
			memoryHints = a.hints(a.memoryOf(want), a.All())
			hints = memoryHints
		}
		if len(hints) == 0 {
			return 0
		}
		target = max(target, hints[0].Width())
		merged = a.intersections(merged, hints)
	}
	if len(merged) == 0 {
		return a.All()
	}
	gap := func(set Mask) int {
		if set.Width() > target {
			return set.Width()
		}
		return target - set.Width()
	}
	return slices.MinFunc(merged, func(x, y Mask) int {
		if order := cmp.Compare(gap(x), gap(y)); order != 0 || !a.PreferClosest {
			return cmp.Or(order, cmp.Compare(x, y))
		}
		return cmp.Or(a.byDistance(x, y), cmp.Compare(x, y))
	})
}

// hints lists the subsets of among that offer want, narrowest first.
func (a *attempt) hints(want []int64, among Mask) (sets []Mask) {
	for width := 1; width <= among.Width(); width++ {
		for set := range a.Sets(width) {
			if set&^among == 0 && a.offers(set, want) {
				sets = append(sets, set)
			}
		}
	}
	return sets
}

func (a *attempt) zonesWith(r int) (set Mask) {
	for zone, capacity := range a.Resources[r].Capacity {
		if capacity > 0 || a.Resources[r].Kind == CPU {
			set |= 1 << zone
		}
	}
	return set
}

func (a *attempt) intersections(xs, ys []Mask) (all []Mask) {
	var seen [1 << mergeableZones]bool
	for _, x := range xs {
		a.effort += len(ys) / 16
		for _, y := range ys {
			if both := x & y; both != 0 && !seen[both] {
				seen[both], all = true, append(all, both)
			}
		}
	}
	return all
}

// narrowestSure stands in, for scoring only, where the kubelet promises no set.
func (a *attempt) narrowestSure(want []int64) Mask {
	tries := 0
	for width := 1; width < len(a.Zones); width++ {
		for set := range a.Sets(width) {
			if tries++; tries > 1<<mergeableZones {
				return a.All()
			}
			sure := true
			for r, amount := range want {
				sure = sure && a.In(a.pool, r, set).Lo >= amount
			}
			if sure {
				return set
			}
		}
	}
	return a.All()
}

func (a *attempt) record(set Mask, want []int64) {
	step := Step{Zones: set, Request: want, Free: a.amounts.take(len(want))}
	for r := range want {
		step.Free[r] = a.In(a.pool, r, set).Lo
	}
	a.steps = append(a.steps, step)
}
