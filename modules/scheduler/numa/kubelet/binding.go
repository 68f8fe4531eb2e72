package kubelet

import "slices"

// bind predicts Katalyst's agent for a numa_binding pod. The agent has rules of
// its own that no report shows, so this is weaker than the rest of the model.
func (a *attempt) bind(d *Demand) *Refusal {
	want, who := a.Lasting(d), d.binding.container
	if a.PodScope {
		who = WholePod
	}
	together := slices.Clone(want)
	width := 1
	for r, resource := range a.Resources {
		if !resource.Aligned && a.Policy != SingleNUMANode {
			together[r] = 0
		} else if d.binding.exclusive && a.Policy != SingleNUMANode {
			width = max(width, fewestZones(resource.Capacity, want[r]))
		}
	}
	set := a.bindingSet(width, together, d.binding.exclusive)
	if set == 0 {
		refusal := a.misaligned(who, together)
		if shortage := refusal.Cause; d.binding.exclusive {
			refusal.Cause = func() string { return "it needs idle zones to itself; " + shortage() }
		}
		return refusal
	}
	a.record(set, together)
	for r, amount := range want {
		if d.binding.exclusive && a.Resources[r].Aligned {
			amount = sumIn(a.Resources[r].Allocatable, set)
		}
		if !a.holds(atLeast(a.spread(a.pool, r), a.All(), amount)) {
			return a.misaligned(who, want)
		}
		if amount > 0 {
			a.grant(r, amount, set, false)
		}
	}
	return nil
}

func (a *attempt) bindingSet(width int, want []int64, exclusive bool) Mask {
	for set := range a.Sets(width) {
		var claims []claim
		for r, resource := range a.Resources {
			need := want[r]
			if exclusive && resource.Aligned {
				need = max(need, sumIn(resource.Allocatable, set))
			}
			if need > 0 {
				claims = append(claims, atLeast(a.spread(a.pool, r), set, need))
			}
		}
		if a.keepsToSocket(set) && a.holds(claims...) {
			return set
		}
		if a.effort++; a.gaveUp() {
			break
		}
	}
	return 0
}

// keepsToSocket is false for a set that crosses sockets though one could hold it.
func (m *Machine) keepsToSocket(set Mask) bool {
	sockets := func(of Mask) int {
		var ids []int
		for zone := range of.Zones() {
			if !slices.Contains(ids, m.Zones[zone].Socket) {
				ids = append(ids, m.Zones[zone].Socket)
			}
		}
		return len(ids)
	}
	return sockets(set) == 1 || set.Width() > len(m.Zones)/sockets(m.All())
}
