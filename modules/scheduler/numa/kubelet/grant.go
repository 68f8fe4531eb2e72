package kubelet

import "slices"

// cpuRequest is a number of millicores, and the zones to take them from.
type cpuRequest struct {
	amount int64
	set    Mask
}

// reuse is what is known of how a grant overlaps with what earlier init containers were given.
type reuse int

const (
	// reuseUnknown is the usual case for CPUs. The CPU manager picks from the free and the reusable
	// CPUs together, by the layout of the cores, so the overlap may be anything.
	reuseUnknown reuse = iota
	// reuseSameCPUs is a request that equals that of the init container just before it.
	// The CPU manager has the same CPUs to pick from, and so picks the same ones.
	reuseSameCPUs
	// reuseFirst is the case for devices. The device manager hands out the reusable ones first.
	reuseFirst
)

// grant gives a container an amount of resource r, which is CPU or a device. It takes from the
// hinted zones as far as they reach. The caller has decided that the machine has that much.
// Katalyst's agent has no memory groups, so memory on a Dynamic machine is granted here like CPU.
//
// It mirrors the CPU manager's allocateCPUs and updateCPUsToReuse, and the device manager's
// devicesToAllocate. For resource r it keeps these invariants:
//   - available + granted is what was free before the pod came;
//   - reusable is a part of available, so a grant to a plain init container changes only reusable.
func (a *attempt) grant(r int, amount int64, hinted Mask, kind containerKind) {
	parts, known := a.splitCPUs(r, amount, hinted)
	if !known {
		a.grantFrom(a.zonesToGrantFrom(r, hinted), r, amount, kind)
		return
	}
	for zone, part := range parts {
		if part > 0 {
			a.grantFrom(1<<zone, r, part, kind)
		}
	}
}

func (a *attempt) grantFrom(set Mask, r int, amount int64, kind containerKind) {
	available := a.amountsOf(a.available, r)
	reusable := a.amountsOf(a.reusable, r)
	got, emptied := a.draw(available, set, amount)
	availableBefore := available.in(set)

	overlap := reuseFirst
	if a.Resources[r].Kind != Device {
		overlap = a.noteCPURequest(cpuRequest{amount: amount, set: set}, kind)
	}
	if kind == plainInit {
		addReusable(reusable, available, got, amount, overlap)
		a.initZones |= got.occupied()
	} else {
		a.amountsOf(a.granted, r).add(got)
		available.subtract(got)
		for zone := range emptied.Zones() {
			available[zone] = exactly(0)
		}
		a.tighten(available)
		removeReusable(reusable, available, got, amount, overlap)
	}
	a.tighten(reusable)

	if a.packCores && a.Resources[r].Kind == CPU {
		a.narrowByPacking(r, amount, set&^emptied, kind, availableBefore)
	}
}

// zonesToGrantFrom is the hinted zones, or all of them if the grant is not tied to the hint.
func (a *attempt) zonesToGrantFrom(r int, hinted Mask) Mask {
	if hinted == 0 {
		return a.AllZones()
	}
	// Reusable devices are taken first, even from outside the hinted zones.
	if a.Resources[r].Kind == Device && a.AmountIn(a.reusable, r, a.AllZones()&^hinted).Hi > 0 {
		return a.AllZones()
	}
	return hinted
}

// noteCPURequest compares a request with the one before it, and remembers it for the next.
func (a *attempt) noteCPURequest(request cpuRequest, kind containerKind) reuse {
	overlap := reuseUnknown
	if request == a.lastInitCPUs {
		overlap = reuseSameCPUs
	}
	a.lastInitCPUs = cpuRequest{}
	if kind == plainInit {
		a.lastInitCPUs = request
	}
	return overlap
}

// addReusable updates reusable after a plain init container got an amount.
func addReusable(reusable, available, got zoneAmounts, amount int64, overlap reuse) {
	if overlap == reuseSameCPUs {
		return
	}
	before := reusable.total()
	// The old and the new overlap fully at the least, and not at all at the most.
	for i := range reusable {
		reusable[i] = Interval{
			Lo: max(reusable[i].Lo, got[i].Lo),
			Hi: min(reusable[i].Hi+got[i].Hi, available[i].Hi),
		}
	}
	if overlap == reuseFirst {
		reusable.setTotal(Interval{Lo: max(before.Lo, amount), Hi: max(before.Hi, amount)})
	}
}

// removeReusable updates reusable after an app container or a sidecar got an amount,
// which has already been taken out of available.
func removeReusable(reusable, available, got zoneAmounts, amount int64, overlap reuse) {
	before := reusable.total()
	// The container may have taken only reusable ones, or only those that it could not avoid.
	for i := range reusable {
		reusable[i] = Interval{
			Lo: max(0, reusable[i].Lo-got[i].Hi),
			Hi: min(reusable[i].Hi, available[i].Hi),
		}
	}
	if overlap != reuseUnknown {
		reusable.setTotal(before.minus(exactly(amount)).nonNegative())
	}
}

// limitReusable makes reusable a part of available again, which earlier decisions may have narrowed.
func (a *attempt) limitReusable(r int) {
	reusable := a.amountsOf(a.reusable, r)
	if reusable.total().Hi == 0 {
		return
	}
	for zone, available := range a.amountsOf(a.available, r).zones() {
		most := available.Hi
		if a.Resources[r].Kind == CPU && !a.Dynamic {
			// The CPU manager grants only whole CPUs.
			most -= most % oneCPU
		}
		if most < reusable[zone].Hi {
			a.narrow(reusable, 1<<zone, upTo(most))
		}
	}
}

// draw works out how much of an amount comes from each zone, and takes nothing yet. If the set
// has too little, it is emptied, and the rest comes from the other zones.
func (a *attempt) draw(available zoneAmounts, set Mask, amount int64) (got zoneAmounts, emptied Mask) {
	if a.decide(atLeast(available, set, amount)) {
		return a.splitOver(available, set, amount), 0
	}
	got = slices.Clone(available)
	for zone := range (a.AllZones() &^ set).Zones() {
		got[zone].Lo = 0
	}
	got.setTotal(exactly(amount))
	got.tighten()
	return got, set
}

// splitOver is each zone's part of an amount that is taken from a set of zones in an unknown way.
func (a *attempt) splitOver(from zoneAmounts, set Mask, amount int64) zoneAmounts {
	parts := zoneAmounts(a.intervals.take(len(from)))
	for zone := range set.Zones() {
		parts[zone] = upTo(from[zone].Hi)
	}
	parts.setTotal(exactly(amount))
	parts.tighten()
	return parts
}

// decideFullCores applies full-pcpus-only, which hints ignore. It mirrors the CPU manager's
// enforceSMTAlignment, and unless the node says otherwise, it
// assumes that each zone's reserved CPUs are on as few cores as possible.
func (a *attempt) decideFullCores(r int, amount int64) bool {
	core := a.FullCoreThreads * oneCPU
	if core == 0 {
		return true
	}
	if amount%core != 0 {
		return false
	}
	// A free CPU that shares its core with a reserved one cannot be granted.
	var unusable int64
	for zone, capacity := range a.Resources[r].Capacity {
		reserved := capacity - a.Resources[r].Allocatable[zone]
		unusable += (core - reserved%core) % core
	}
	unusable = max(unusable, a.CPUsBesideReserved*oneCPU)
	free := a.amountsOf(a.available, r).total().minus(a.amountsOf(a.reusable, r).total()).nonNegative()
	return a.decide(atLeast(zoneAmounts{free, free}, onlyZone, amount+unusable))
}
