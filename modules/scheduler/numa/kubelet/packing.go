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
		reusable, _ := p.afterGrants(paired, p.free.Lo-paired)
		a.narrow(a.amountsOf(a.reusable, r), set, exactly(oneCPU*reusable))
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
			reusable, _ := p.afterGrants(free-lone, lone)
			most = max(most, reusable)
		}
	}
	return most
}

// afterGrants replays the grants on one layout. Of the free threads, paired are on
// cores that are wholly free, and lone are on cores whose other thread is taken.
func (p packing) afterGrants(paired, lone int64) (reusable, stillPaired int64) {
	// Threads of each sort are handed out in a fixed order, so the reusable ones are always the first.
	var reusablePaired, reusableLone int64
	for _, grant := range p.grants {
		onWholeCores := min(paired, grant.cpus/2*2)
		fromLone := min(lone, grant.cpus-onWholeCores)
		fromPaired := grant.cpus - fromLone
		if fromPaired > paired {
			// The grant does not fit, so this is not the zone's layout.
			return 0, 0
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
	return reusablePaired + reusableLone, paired
}
