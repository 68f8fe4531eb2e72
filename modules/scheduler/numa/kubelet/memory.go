package kubelet

import "slices"

type memoryState struct {
	groups []liveGroup
	// reusable is what init containers were given. It serves only the same set.
	reusable []initMemory
}

type liveGroup struct {
	set   Mask
	count spread // of one zone, so that claims can be made about it
}

type initMemory struct {
	set     Mask
	amounts []int64
}

func (s *memoryState) reusableOn(set Mask, r int) int64 {
	for _, m := range s.reusable {
		if m.set == set {
			return m.amounts[r]
		}
	}
	return 0
}

// memoryWidth judges memory and every size of hugepage together.
func (a *attempt) memoryWidth(want []int64) int {
	width, types := 1, 0
	for r, amount := range want {
		if amount > 0 {
			width, types = max(width, fewestZones(a.Resources[r].Allocatable, amount)), types+1
		}
	}
	for ; types > 1 && width < len(a.Zones); width++ {
		for set := range a.Sets(width) {
			covers := true
			for r, amount := range want {
				covers = covers && sumIn(a.Resources[r].Allocatable, set) >= amount
			}
			if a.effort++; covers || a.gaveUp() {
				return width
			}
		}
	}
	return width
}

// memoryMayUse applies the rule that a zone serves one set at a time.
func (a *attempt) memoryMayUse(set Mask) bool {
	claims := make([]claim, 0, 8)
	for _, g := range a.memory.groups {
		switch {
		case g.set == set && a.holds(atLeast(g.count, 1, 1)):
			return true
		case g.set != set && g.set&set != 0:
			claims = append(claims, none(g.count, 1))
		}
	}
	for r := range a.Resources {
		if resource := &a.Resources[r]; set.Width() > 1 && resource.Kind == Memory {
			claims = append(claims, atLeast(a.spread(a.pool, r), set, sumIn(resource.Allocatable, set)))
		}
	}
	return a.holds(claims...)
}

// grantMemory uses the hinted set if that has room, and else the narrowest that contains it.
func (a *attempt) grantMemory(want []int64, h hint, isInit bool) bool {
	room := make([]claim, 0, 8)
	for r, amount := range want {
		if amount > 0 {
			room = append(room, atLeast(a.spread(a.pool, r), h.set, amount))
		}
	}
	set := h.set
	if a.holds(room...) {
		// The kubelet would let a single zone break up a group. We do not ask that of it.
		if !a.memoryMayUse(set) {
			return false
		}
	} else if set = a.extend(h.set, want); set == 0 || h.preferred && set.Width() != a.memoryWidth(want) {
		return false
	}
	a.assign(set, want, isInit)
	return true
}

func (a *attempt) extend(from Mask, want []int64) Mask {
	for width := max(from.Width(), a.memoryWidth(want)); width <= len(a.Zones); width++ {
		for set := range a.Sets(width) {
			if set&from == from && a.offers(set, want) {
				return set
			}
			if a.effort++; a.gaveUp() {
				return 0
			}
		}
	}
	return 0
}

func (a *attempt) assign(set Mask, want []int64, isInit bool) {
	at := slices.IndexFunc(a.memory.reusable, func(m initMemory) bool { return m.set == set })
	if at < 0 && isInit {
		at = len(a.memory.reusable)
		a.memory.reusable = append(a.memory.reusable, initMemory{set, a.amounts.take(len(want))})
	}
	for r, amount := range want {
		left := a.memory.reusableOn(set, r)
		a.drain(r, set, max(0, amount-left))
		if isInit {
			a.memory.reusable[at].amounts[r] = max(left, amount)
		} else if at >= 0 {
			a.memory.reusable[at].amounts[r] = max(0, left-amount)
		}
	}
	if set.Width() == 1 {
		return
	}
	a.memory.groups = append(slices.DeleteFunc(a.memory.groups, func(g liveGroup) bool { return g.set == set }),
		liveGroup{set, spread{Exactly(1), Exactly(1)}})
	if !isInit {
		a.taken = a.taken.WithGroup(set)
	}
}

// drain takes an amount that the set is known to hold, emptying zones in order.
func (a *attempt) drain(r int, set Mask, amount int64) {
	if amount == 0 {
		return
	}
	pool := a.spread(a.pool, r)
	got, rest := spread(a.spans.take(len(pool))), Exactly(amount)
	for zone := range set.Zones() {
		free := pool[zone]
		got[zone] = Span{min(free.Lo, rest.Lo), min(free.Hi, rest.Hi)}
		pool[zone], rest = free.minus(rest).floored(), rest.minus(free).floored()
	}
	*got.total() = Exactly(amount)
	*pool.total() = pool.total().minus(Exactly(amount)).floored()
	a.impossible = a.impossible || !got.tighten() || !pool.tighten()
	a.spread(a.taken, r).add(got)
}

// leftoverMemory is what init containers hold that no later container took over.
func (a *attempt) leftoverMemory() (left Usage) {
	for _, m := range a.memory.reusable {
		part := a.noUsage()
		for r, amount := range m.amounts {
			copy(a.spread(part, r), a.split(a.spread(a.taken, r), m.set, Exactly(amount)))
		}
		if left = left.Plus(part); m.set.Width() > 1 {
			left = left.WithGroup(m.set)
		}
	}
	return left
}
