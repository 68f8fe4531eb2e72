package kubelet

import "slices"

// This file follows a restarted kubelet while it admits one running pod again. The managers rebuild
// their hints from what the pod has, and only the memory of its plain init containers is granted anew.

// Resident is a running pod whose placement is known.
type Resident struct {
	// Demand may be nil for a pod that has no regrant.
	Demand *Demand
	Placement

	// unfinished counts the last plain init containers that still have their first memory, and so get no more.
	unfinished int
}

func (r Resident) holdings() Usage { return r.Used.Plus(r.InitKept) }

func (r Resident) regrants() bool { return !r.Regrant.Memory.IsZero() }

// readmission is everything that can happen when a pod is admitted again.
type readmission struct {
	// changes has what each outcome adds to the machine's usage.
	changes         []Usage
	mayLive, mayDie bool
	// mayBreakGroup says that the pod may live by taking memory in one zone of a group. What later pods then find is not followed.
	mayBreakGroup bool
}

// readmit predicts that on a machine of which used is taken. used includes the pod's holdings.
func (m *Machine) readmit(used Usage, pod Resident) (result readmission, effort int, complete bool) {
	effort, complete = m.search(used, pod.Demand, searchOptions{}, func(a *attempt) {
		lives := a.admitAgain(pod)
		if a.abandoned() {
			return
		}
		change := a.regranted()
		switch {
		case lives:
			result.mayLive = true
		case a.memory.brokeGroup && pod.Demand.plainInits() == 1:
			result.mayBreakGroup = true
			change = a.afterDeath(pod, change)
		default:
			result.mayDie = true
			change = a.afterDeath(pod, change)
		}
		if !slices.ContainsFunc(result.changes, change.equal) {
			result.changes = append(result.changes, change)
		}
	})
	return result, effort, complete
}

// admitAgain is admit for a pod whose CPUs, devices and other memory are in the managers' checkpoints.
func (a *attempt) admitAgain(pod Resident) (lives bool) {
	chosen, admitted := hint{}, true
	if a.PodScope && a.Policy != None {
		chosen, admitted = a.rebuildPodHint(pod)
	}
	finished := pod.Demand.plainInits() - pod.unfinished
	for _, c := range pod.Demand.containers {
		if finished == 0 || !admitted {
			break
		}
		want := a.amounts.take(len(a.Resources))
		a.addRequests(want, c)
		memory := a.onlyMemory(want)
		if c.kind == sidecar {
			a.takeOverReusable(pod, memory)
			continue
		}
		finished--
		if !a.PodScope {
			chosen, admitted = a.rebuildContainerHint(pod, want)
		}
		admitted = admitted && a.regrantMemory(memory, chosen)
	}
	return admitted
}

func (a *attempt) regrantMemory(memory []int64, chosen hint) (granted bool) {
	set := a.memoryZones(memory, chosen)
	if set != 0 {
		a.grantMemory(set, memory, plainInit)
	}
	return set != 0
}

// rebuildContainerHint is for a plain init container. It is offered only the CPUs and devices that it had.
func (a *attempt) rebuildContainerHint(pod Resident, want []int64) (chosen hint, admitted bool) {
	held := pod.holdings()
	for r, amount := range want {
		if amount == 0 || a.Resources[r].Kind == Memory {
			continue
		}
		if a.AmountIn(held, r, pod.InitZones).Hi < amount {
			return a.unknownHint()
		}
		had := a.splitOver(a.amountsOf(held, r), pod.InitZones, amount)
		copy(a.amountsOf(a.available, r), had)
		copy(a.amountsOf(a.reusable, r), had)
	}
	return a.bestHint(want)
}

// rebuildPodHint is for pod scope. The pod is offered only what it has.
func (a *attempt) rebuildPodHint(pod Resident) (chosen hint, admitted bool) {
	want := a.peakRequest(pod.Demand)
	hasMemoryHint := pod.unfinished == 0 && a.rebuildsMemoryHint(pod.Demand)
	held := pod.holdings()
	for r, amount := range want {
		if a.Resources[r].Kind == Memory && !hasMemoryHint {
			want[r] = 0
		} else if a.AmountIn(held, r, a.AllZones()).Hi < amount {
			return a.unknownHint()
		}
	}
	switch {
	case !anyPositive(want) && a.Policy == SingleNUMANode:
		return hint{preferred: true}, true
	case !anyPositive(want):
		return hint{set: a.AllZones(), preferred: true}, true
	}

	available, memory := a.available, a.memory
	defer func() { a.available, a.memory = available, memory }()
	a.available, a.reusable, a.memory = held.clone(), held.clone(), memoryState{}
	a.memory.reset(held.groups)
	if set := a.preferredSet(want); set != 0 {
		return hint{set: set, preferred: true}, true
	}
	if a.enforces() {
		return hint{}, false
	}
	set := a.mergeHints(want)
	return hint{set: set}, set != 0
}

// rebuildsMemoryHint reports whether the memory manager rebuilds the pod's hint. It does so only if the
// pod asks for no more than its first sidecar does, or else its first app container.
func (m *Machine) rebuildsMemoryHint(d *Demand) bool {
	want := make([]int64, len(m.Resources))
	for _, c := range d.containers {
		if c.kind != plainInit {
			m.addRequests(want, c)
			break
		}
	}
	for r, peak := range m.peakRequest(d) {
		if m.Resources[r].Kind == Memory && peak != want[r] {
			return false
		}
	}
	return true
}

// unknownHint ends the search. It is for a pod with a device that has failed, which reports leave out.
func (a *attempt) unknownHint() (hint, bool) {
	a.effort += effortLimit + 1
	return hint{}, false
}

// takeOverReusable makes a sidecar's memory no longer reusable by later init containers. It mirrors updatePodReusableMemory.
func (a *attempt) takeOverReusable(pod Resident, memory []int64) {
	own := a.zonesWithMemory(pod.Used)
	for _, reusable := range a.memory.reusable {
		// A report does not say which of a pod's zones the sidecar is in.
		if own == reusable.set || (own&reusable.set != 0 && a.branches.answer()) {
			for r, amount := range memory {
				reusable.amounts[r] = max(0, reusable.amounts[r]-amount)
			}
		}
	}
}

// regranted is what the run has granted so far, with the memory groups that this has made.
func (a *attempt) regranted() Usage {
	granted := a.granted.clone()
	for _, memory := range a.memory.reusable {
		if memory.set.Width() > 1 {
			granted = granted.WithMemoryGroup(memory.set)
		}
	}
	return granted
}

// afterDeath is the change in usage for a pod that is killed. Its memory may be freed at once, or only after the restart.
func (a *attempt) afterDeath(pod Resident, granted Usage) Usage {
	if len(a.memory.groups) > 0 {
		// Where memoryZones refuses to break up a group, the kubelet goes on.
		granted = granted.Or(pod.Regrant.Memory)
	}
	return granted.OrNothing().Minus(pod.holdings().OrNothing())
}
