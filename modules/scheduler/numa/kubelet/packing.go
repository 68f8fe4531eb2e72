package kubelet

import "slices"

// packing follows the CPUs that one zone grants to a pod, to bound how many stay reusable.
//
// By default the CPU manager takes whole free cores in order, and then single threads whose
// siblings are taken (takeByTopologyNUMAPacked). A later container therefore gets most of the CPUs
// that an init container had. Without this knowledge, the model must assume that it may get none
// of them, and that they tie every later container to the init container's zone.
type packing struct {
	zone Mask
	// capacity and free count the zone's whole CPUs before the first grant.
	capacity int64
	free     Interval
	grants   []cpuGrant
}

type cpuGrant struct {
	cpus int64
	kind containerKind
}

// packingMatters reports whether following the cores could change the verdict on a pod.
func (m *Machine) packingMatters(d *Demand) bool {
	// full-pcpus-only does not count reusable CPUs as free, under either scope.
	reuseMatters := m.AlignsContainersSeparately(d) || m.FullCoreThreads > 0
	return m.PacksCores && reuseMatters && anyPositive(m.sumRequests(d, plainInit))
}

// hasOneCPUOrder reports whether all containers of a pod have the same hint, and each core has one thread.
func (m *Machine) hasOneCPUOrder() bool {
	return m.PacksZones && m.FullCoreThreads == 1 && (m.PodScope || m.Policy == None)
}

// followsCPUOrder notes a grant on such a machine, and reports whether it is sure to take the reusable CPUs first, in however many
// zones they are. The CPU manager starts with the fullest zone, which a grant leaves the fullest, unless it can take a whole zone.
func (a *attempt) followsCPUOrder(r int, amount int64) bool {
	for zone, free := range a.amountsOf(a.available, r).zones() {
		if min(amount, free.Hi) >= a.Resources[r].Capacity[zone] {
			a.inCPUOrder = false
		}
	}
	return a.inCPUOrder
}

// zoneToPack narrows a set of two zones to the one that grants all of a pod's first CPUs, if that is sure. With
// more zones, the order would depend on their sockets too.
func (a *attempt) zoneToPack(r int, amount int64, set Mask) Mask {
	if !a.PacksZones || a.pairedCPUs == nil || set.Width() != 2 || len(a.packings) > 0 {
		return set
	}
	free := a.amountsOf(a.available, r)
	zones := slices.Collect(set.Zones())
	for _, zone := range zones {
		// A zone that the request would fill is taken first.
		if free[zone].Lo != free[zone].Hi || amount >= a.Resources[r].Capacity[zone] {
			return set
		}
	}
	first, second := zones[0], zones[1]
	if free[second].Lo < free[first].Lo {
		first, second = second, first
	}
	// Whole cores of both zones come before single threads.
	hasTheCores := a.pairedCPUs[first] >= amount/oneCPU/2*2 || a.pairedCPUs[second] == 0
	if free[first].Lo < amount || !hasTheCores {
		return set
	}
	return 1 << first
}

// narrowByPacking notes a grant of CPUs from a set that had availableBefore,
// and lowers the upper bound of the reusable CPUs there.
func (a *attempt) narrowByPacking(r int, amount int64, set Mask, kind containerKind, availableBefore Interval) {
	if set.Width() != 1 {
		// We no longer know what each zone has granted.
		a.packCores = false
		return
	}
	at := slices.IndexFunc(a.packings, func(p packing) bool { return p.zone == set })
	if at < 0 {
		at = len(a.packings)
		a.packings = append(a.packings, packing{
			zone:     set,
			capacity: sumIn(a.Resources[r].Capacity, set) / oneCPU,
			free:     Interval{Lo: availableBefore.Lo / oneCPU, Hi: availableBefore.Hi / oneCPU},
		})
	}
	p := &a.packings[at]
	p.grants = append(p.grants, cpuGrant{cpus: amount / oneCPU, kind: kind})
	a.effort += int(p.free.Hi - p.free.Lo)
	if a.pairedCPUs != nil && p.free.Lo == p.free.Hi {
		paired := min(p.free.Lo, sumIn(a.pairedCPUs, set))
		a.narrow(a.amountsOf(a.reusable, r), set, exactly(oneCPU*p.reusableAfterGrants(paired, p.free.Lo-paired)))
	} else if !a.impossible {
		a.narrow(a.amountsOf(a.reusable, r), set, upTo(oneCPU*p.mostReusable()))
	}
}

// mostReusable tries every way in which the free CPUs can lie on cores of two threads, for
// a report that does not show that. With one thread a core, no more CPUs than that ever stay reusable.
func (p packing) mostReusable() (most int64) {
	for free := p.free.Lo; free <= p.free.Hi; free++ {
		// Each lone thread has a sibling that is taken or reserved.
		mostLone := min(free, max(1, p.capacity-free))
		for lone := free % 2; lone <= mostLone; lone += 2 {
			most = max(most, p.reusableAfterGrants(free-lone, lone))
		}
	}
	return most
}

// reusableAfterGrants replays the grants on one layout. Of the free threads, paired are on
// cores that are wholly free, and lone are on cores whose other thread is taken.
func (p packing) reusableAfterGrants(paired, lone int64) int64 {
	// Threads of each sort are handed out in a fixed order, so the reusable ones are always the first.
	var reusablePaired, reusableLone int64
	for _, grant := range p.grants {
		onWholeCores := min(paired, grant.cpus/2*2)
		fromLone := min(lone, grant.cpus-onWholeCores)
		fromPaired := grant.cpus - fromLone
		if fromPaired > paired {
			// The grant does not fit, so this is not the zone's layout.
			return 0
		}
		if grant.kind == plainInit {
			reusablePaired = max(reusablePaired, fromPaired)
			reusableLone = max(reusableLone, fromLone)
			continue
		}
		paired -= fromPaired
		lone -= fromLone
		reusablePaired = max(0, reusablePaired-fromPaired)
		reusableLone = max(0, reusableLone-fromLone)
		if paired%2 == 1 {
			// The grant used up the lone threads and split a core, whose other thread is now lone.
			paired--
			lone = 1
			reusableLone = min(1, reusablePaired)
			reusablePaired -= reusableLone
		}
	}
	return reusablePaired + reusableLone
}
