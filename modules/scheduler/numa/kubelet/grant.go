package kubelet

import "slices"

// initCPUs remembers the last grant of CPUs if it went to an init container.
type initCPUs struct {
	amount int64
	set    Mask
}

// grant gives a container CPUs or devices, from set as far as that reaches.
func (a *attempt) grant(r int, amount int64, set Mask, isInit bool) {
	pool, reusable := a.spread(a.pool, r), a.spread(a.reusable, r)
	device := a.Resources[r].Kind == Device
	// Reusable devices are taken first, wherever they are.
	if set == 0 || device && reusable.in(a.All()&^set).Hi > 0 {
		set = a.All()
	}
	got, drained := a.draw(pool, set, amount)

	// The same number of CPUs from the same pool is the same CPUs. Otherwise the
	// overlap with the reusable ones depends on the layout of cores.
	repeats := !device && a.lastInit == initCPUs{amount, set}
	if !device {
		if a.lastInit = (initCPUs{}); isInit {
			a.lastInit = initCPUs{amount, set}
		}
	}
	before, free := *reusable.total(), pool.in(set)
	switch {
	case isInit && repeats:
	case isInit:
		for i := range reusable {
			reusable[i] = Span{max(reusable[i].Lo, got[i].Lo), min(reusable[i].Hi+got[i].Hi, pool[i].Hi)}
		}
		if device {
			*reusable.total() = Span{max(before.Lo, amount), max(before.Hi, amount)}
		}
	default:
		a.spread(a.taken, r).add(got)
		pool.take(got)
		for zone := range drained.Zones() {
			pool[zone] = Span{}
		}
		a.impossible = a.impossible || !pool.tighten()
		for i := range reusable {
			reusable[i] = Span{max(0, reusable[i].Lo-got[i].Hi), min(reusable[i].Hi, pool[i].Hi)}
		}
		if device || repeats {
			*reusable.total() = before.minus(Exactly(amount)).floored()
		}
	}
	a.impossible = a.impossible || !reusable.tighten()
	if a.packed && !device {
		a.pack(r, amount, set&^drained, isInit, free)
	}
}

// draw bounds where an amount comes from. If set falls short, it is drained and
// the rest spills over the other zones.
func (a *attempt) draw(pool spread, set Mask, amount int64) (got spread, drained Mask) {
	if a.holds(atLeast(pool, set, amount)) {
		return a.split(pool, set, Exactly(amount)), 0
	}
	got = slices.Clone(pool)
	for zone := range (a.All() &^ set).Zones() {
		got[zone].Lo = 0
	}
	*got.total() = Exactly(amount)
	got.tighten()
	return got, set
}

// split bounds each zone's part when n is taken from a set in an unknown way.
func (a *attempt) split(from spread, set Mask, n Span) spread {
	parts := spread(a.spans.take(len(from)))
	for zone := range set.Zones() {
		parts[zone] = Span{0, from[zone].Hi}
	}
	*parts.total() = n
	parts.tighten()
	return parts
}

// fullCoresAllow applies full-pcpus-only, which hints ignore. It takes the
// reserved CPUs of each zone to be packed on as few cores as possible.
func (a *attempt) fullCoresAllow(r int, amount int64) bool {
	core := a.FullCores * 1000
	if core == 0 {
		return true
	}
	cpu, lost := a.Resources[r], int64(0)
	for zone := range a.Zones {
		lost += (core - (cpu.Capacity[zone]-cpu.Allocatable[zone])%core) % core
	}
	free := a.spread(a.pool, r).total().minus(*a.spread(a.reusable, r).total()).floored()
	return amount%core == 0 && a.holds(atLeast(spread{free, free}, 1, amount+lost))
}
