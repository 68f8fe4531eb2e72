package kubelet

import "slices"

// packing follows the CPUs that one zone grants to a pod. The kubelet takes whole
// cores in order, then threads whose siblings are taken, so later containers use
// up most of what an init container leaves behind.
type packing struct {
	zone Mask
	// capacity and free count the zone's CPUs before the first grant.
	capacity int64
	free     Span
	grants   []cpuGrant
}

type cpuGrant struct {
	cpus   int64
	isInit bool
}

// pack notes a grant from a set that had free, and narrows the reusable CPUs by it.
func (a *attempt) pack(r int, amount int64, set Mask, isInit bool, free Span) {
	if a.packed = set.Width() == 1; !a.packed {
		return
	}
	at := slices.IndexFunc(a.packings, func(p packing) bool { return p.zone == set })
	if at < 0 {
		at = len(a.packings)
		a.packings = append(a.packings, packing{zone: set, capacity: sumIn(a.Resources[r].Capacity, set) / 1000, free: Span{free.Lo / 1000, free.Hi / 1000}})
	}
	p := &a.packings[at]
	p.grants = append(p.grants, cpuGrant{amount / 1000, isInit})
	a.effort += int(p.free.Hi - p.free.Lo)
	a.impossible = a.impossible || !a.spread(a.reusable, r).limit(set, Span{0, 1000 * p.mostReusable()})
}

// mostReusable tries every layout of cores, which no report shows. Without
// hyperthreads each grant is a prefix of one order, which never leaves more.
func (p packing) mostReusable() (most int64) {
	for free := p.free.Lo; free <= p.free.Hi; free++ {
		for lone := free % 2; lone <= min(free, max(1, p.capacity-free)); lone += 2 {
			most = max(most, p.reusable(free-lone, lone))
		}
	}
	return most
}

// reusable replays the grants on threads that are paired on free cores, and threads that are not.
func (p packing) reusable(paired, lone int64) int64 {
	// What init containers were given is always at the front of each order.
	var initPaired, initLone int64
	for _, g := range p.grants {
		fromLone := min(lone, g.cpus-min(paired, g.cpus/2*2))
		fromPaired := g.cpus - fromLone
		if fromPaired > paired {
			return 0
		}
		if g.isInit {
			initPaired, initLone = max(initPaired, fromPaired), max(initLone, fromLone)
			continue
		}
		paired, initPaired = paired-fromPaired, max(0, initPaired-fromPaired)
		lone, initLone = lone-fromLone, max(0, initLone-fromLone)
		if paired%2 == 1 {
			paired, lone = paired-1, 1
			initPaired, initLone = max(0, initPaired-1), min(1, initPaired)
		}
	}
	return initPaired + initLone
}
