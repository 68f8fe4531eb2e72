package kubelet

import "slices"

// attempt is the state of the kubelet's managers while they admit one pod. A search
// uses the same attempt for each of its runs.
type attempt struct {
	*Machine

	// These last for the whole search.
	branches  branches
	effort    int
	intervals scratch[Interval]
	amounts   scratch[int64]

	// impossible is set when the answers of this run contradict each other.
	impossible bool
	// available is what the next container may take. For CPUs and devices, it includes reusable.
	available Usage
	// reusable is the CPUs and devices that plain init containers were given, and no later container.
	reusable Usage
	// granted is what app containers and sidecars were given, and the memory of init containers too.
	granted Usage
	// lastInitCPUs is the latest grant of CPUs if a plain init container got it, and otherwise zero.
	lastInitCPUs cpuRequest
	// initZones has the zones that the CPUs and devices of plain init containers may be from.
	initZones Mask
	// deviceZones has the answer of hintedZones for each resource, or 0 if it has not been asked.
	deviceZones []Mask
	// packCores starts as searchOptions.packCores, and is switched off when a grant spans zones in an unknown way.
	packCores bool
	packings  []packing
	// pairedCPUs is that of the usage that the run started from.
	pairedCPUs []int64
	memory     memoryState
	steps      []Step
}

func (a *attempt) startSearch() {
	a.branches = branches{answers: a.branches.answers[:0]}
	a.effort = 0
}

// startRun goes back to the moment before the pod's first container. It reuses the buffers.
func (a *attempt) startRun(m *Machine, used Usage, options searchOptions) {
	a.Machine = m
	a.intervals.reset()
	a.amounts.reset()
	a.impossible = false
	a.available = a.scratchUsage()
	a.reusable = a.scratchUsage()
	a.granted = a.scratchUsage()
	a.lastInitCPUs = cpuRequest{}
	a.initZones = 0
	a.deviceZones = append(a.deviceZones[:0], make([]Mask, len(m.Resources))...)
	a.packCores = options.packCores
	a.packings = a.packings[:0]
	a.pairedCPUs = used.pairedCPUs
	a.memory.reset(used.groups)
	a.steps = a.steps[:0]

	for r := range m.Resources {
		available := m.amountsOf(a.available, r)
		for zone, amount := range m.Resources[r].Allocatable {
			available[zone] = exactly(amount)
			available.setTotal(available.total().plus(exactly(amount)))
		}
		if drift := m.Resources[r].Drift; drift != 0 {
			applyDrift(available, drift)
		}
		for i, amount := range m.amountsOf(used, r) {
			available[i] = available[i].minus(amount).intersect(upTo(available[i].Hi))
		}
		a.tighten(available)
	}
}

// applyDrift widens each zone's amount, as any zone may be the one that gained or lost the devices.
func applyDrift(allocatable zoneAmounts, drift int64) {
	change := Interval{Lo: min(0, drift), Hi: max(0, drift)}
	// A device that has failed may be one that is in use, and then no fewer are free than before.
	total := allocatable.total().plus(Interval{Lo: drift, Hi: change.Hi})
	for i, amount := range allocatable {
		allocatable[i] = amount.plus(change).nonNegative()
	}
	allocatable.setTotal(total)
}

func (a *attempt) scratchUsage() Usage { return Usage{amounts: a.intervals.take(a.usageSize())} }

// admit mirrors the topology manager's containerScope.Admit and podScope.Admit. Each container
// gets its resources before the next one is looked at, and nothing is ever taken back.
func (a *attempt) admit(d *Demand) *Refusal {
	if a.usesNUMABinding(d) {
		return a.admitNUMABinding(d)
	}
	var chosen hint
	var admitted bool
	if a.PodScope {
		want := a.peakRequest(d)
		chosen, admitted = a.bestHint(want)
		if !admitted {
			return a.cannotAlign(WholePod, want)
		}
	}
	for i, c := range d.containers {
		want := a.amounts.take(len(a.Resources))
		a.addRequests(want, c)
		if !anyPositive(want) {
			continue
		}
		if !a.PodScope {
			chosen, admitted = a.bestHint(want)
			if !admitted {
				return a.cannotAlign(i, want)
			}
		}
		if refusal := a.allocate(i, c.kind, want, chosen); refusal != nil {
			return refusal
		}
	}
	return nil
}

// allocate gives one container its CPUs and devices, and then its memory. It mirrors
// the topology manager's allocateAlignedResources.
func (a *attempt) allocate(container int, kind containerKind, want []int64, chosen hint) *Refusal {
	for r, amount := range want {
		if amount == 0 || a.Resources[r].Kind == Memory {
			continue
		}
		if a.Resources[r].Kind == CPU && !a.decideFullCores(r, amount) {
			return a.needsFullCores(container, r, amount)
		}
		if !a.decide(atLeast(a.amountsOf(a.available, r), a.AllZones(), amount)) {
			return a.cannotAlign(container, want)
		}
		a.grant(r, amount, chosen.set, kind)
	}
	memory := a.onlyMemory(want)
	if !anyPositive(memory) {
		return nil
	}
	set := a.memoryZones(memory, chosen)
	if set == 0 {
		return a.cannotAlign(container, memory)
	}
	a.grantMemory(set, memory, kind)
	return nil
}

// recordStep notes a choice of zones for scoring, before anything is taken from them.
func (a *attempt) recordStep(set Mask, want []int64) {
	step := Step{Zones: set, Request: want, Free: a.amounts.take(len(want))}
	for r := range want {
		step.Free[r] = a.AmountIn(a.available, r, set).Lo
	}
	a.steps = append(a.steps, step)
}

// copySteps copies the steps out of the scratch space, with one allocation for all of their amounts.
func (a *attempt) copySteps() []Step {
	steps := slices.Clone(a.steps)
	amounts := scratch[int64]{buffer: make([]int64, 0, 2*len(steps)*len(a.Resources))}
	for i, step := range steps {
		steps[i].Request = amounts.copyOf(step.Request)
		steps[i].Free = amounts.copyOf(step.Free)
	}
	return steps
}

// placement is what the pod has, once every container has been admitted.
func (a *attempt) placement(d *Demand) Placement {
	initMemory := a.unreusedInitMemory()
	used := a.granted.Minus(Usage{amounts: initMemory.amounts})
	for i, amount := range used.amounts {
		used.amounts[i] = amount.nonNegative()
	}
	place := Placement{Used: used, InitKept: a.reusable.clone(), InitMemory: initMemory, Regrant: a.regrant(d, used)}
	if !place.Regrant.Memory.IsZero() {
		place.InitZones = a.initZones
	}
	return place
}
