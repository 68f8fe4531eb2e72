package kubelet

import "slices"

// admitNUMABinding predicts what Katalyst's agent does with a numa_binding pod. The agent has
// rules of its own that no report shows, so this is weaker than the rest of the model.
func (a *attempt) admitNUMABinding(d *Demand) *Refusal {
	want := a.SteadyRequest(d)
	exclusive := d.numaBinding.exclusive
	container := d.numaBinding.mainContainer
	if a.PodScope {
		container = WholePod
	}

	// together is what must come from one set of zones. Under single-numa-node that is everything.
	together := slices.Clone(want)
	width := 1
	if a.Policy != SingleNUMANode {
		for r, resource := range a.Resources {
			if !resource.Aligned {
				together[r] = 0
			} else if exclusive {
				width = max(width, fewestZones(resource.Capacity, want[r]))
			}
		}
	}

	set := a.numaBindingSet(width, together, exclusive)
	if set == 0 {
		refusal := a.cannotAlign(container, together)
		if exclusive {
			shortage := refusal.Cause
			refusal.Cause = func() string { return "it needs idle zones to itself; " + shortage() }
		}
		return refusal
	}
	a.recordStep(set, together)
	for r, amount := range want {
		if exclusive && a.Resources[r].Aligned {
			amount = sumIn(a.Resources[r].Allocatable, set)
		}
		if !a.decide(atLeast(a.amountsOf(a.available, r), a.AllZones(), amount)) {
			return a.cannotAlign(container, want)
		}
		if amount > 0 {
			a.grant(r, amount, set, app)
		}
	}
	return nil
}

// numaBindingSet finds the first set of width zones that has room, or returns 0.
// For an exclusive pod, the set must be idle.
func (a *attempt) numaBindingSet(width int, want []int64, exclusive bool) Mask {
	for set := range a.ZoneSets(width) {
		var hasRoom []condition
		for r, resource := range a.Resources {
			need := want[r]
			if exclusive && resource.Aligned {
				need = max(need, sumIn(resource.Allocatable, set))
			}
			if need > 0 {
				hasRoom = append(hasRoom, atLeast(a.amountsOf(a.available, r), set, need))
			}
		}
		if !a.crossesSocketsNeedlessly(set) && a.decide(hasRoom...) {
			return set
		}
		a.effort++
		if a.abandoned() {
			break
		}
	}
	return 0
}

// crossesSocketsNeedlessly reports whether a set spans sockets although one socket has that many zones.
func (m *Machine) crossesSocketsNeedlessly(set Mask) bool {
	if m.countSockets(set) == 1 {
		return false
	}
	zonesPerSocket := len(m.Zones) / m.countSockets(m.AllZones())
	return set.Width() <= zonesPerSocket
}

func (m *Machine) countSockets(set Mask) int {
	var sockets []int
	for zone := range set.Zones() {
		if !slices.Contains(sockets, m.Zones[zone].Socket) {
			sockets = append(sockets, m.Zones[zone].Socket)
		}
	}
	return len(sockets)
}
