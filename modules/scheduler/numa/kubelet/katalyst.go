package kubelet

import (
	"fmt"
	"slices"
)

// admitNUMABinding predicts what Katalyst's agent does with a numa_binding pod. The agent has
// rules of its own that no report shows, so this is weaker than the rest of the model.
func (a *attempt) admitNUMABinding(d *Demand) *Refusal {
	binding := d.numaBinding
	want := a.SteadyRequest(d)
	container := binding.mainContainer
	if a.PodScope || binding.shared {
		container = WholePod
	}

	// together is what must come from one set of zones. Under single-numa-node that is everything.
	together := slices.Clone(want)
	withDevices := slices.Clone(want)
	for r, resource := range a.Resources {
		if a.Policy != SingleNUMANode && !resource.Aligned {
			together[r] = 0
			if resource.Kind != Device {
				withDevices[r] = 0
			}
		}
	}

	var set Mask
	if width, possible := a.numaBindingWidth(binding, together); possible {
		// Other devices need not be in the pod's zones, but the kubelet prefers zones that have them.
		set = a.numaBindingSet(binding, width, withDevices)
		if set == 0 && !slices.Equal(together, withDevices) {
			set = a.numaBindingSet(binding, width, together)
		}
	}
	if set == 0 {
		return a.cannotBind(binding, container, together)
	}
	a.recordStep(set, together)
	for r, amount := range want {
		if binding.exclusive && a.Resources[r].Aligned {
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

// numaBindingWidth is the number of zones that the pod gets.
func (m *Machine) numaBindingWidth(binding *numaBinding, want []int64) (width int, possible bool) {
	needed := 1
	for r, resource := range m.Resources {
		if want[r] == 0 {
			continue
		}
		needed = max(needed, fewestZones(resource.Capacity, want[r]))
		if resource.Kind == CPU {
			needed = max(needed, zonesOfMeanCapacity(resource.Capacity, want[r]))
		}
	}
	switch {
	case binding.zoneCount > 0:
		width = binding.zoneCount
	case binding.exclusive:
		width = needed
	default:
		width = 1
	}
	allowed := width == 1 || m.Policy != SingleNUMANode
	return width, allowed && needed <= width && width <= len(m.Zones)
}

// zonesOfMeanCapacity is how the agent sizes a request for CPUs: as if all zones with CPUs had equally many.
func zonesOfMeanCapacity(capacity []int64, want int64) int {
	var total, zones int64
	for _, amount := range capacity {
		if amount > 0 {
			total += amount
			zones++
		}
	}
	if zones == 0 {
		return 1
	}
	perZone := divideRoundingUp(total, zones*oneCPU) * oneCPU
	return int(divideRoundingUp(want, perZone))
}

// numaBindingSet finds a set of width zones that has room, or returns 0. For an exclusive pod, the set must be
// idle. A dedicated_cores pod gets the first such set. For a shared_cores pod, the agent's own
// settings choose among them, so the search branches on each.
func (a *attempt) numaBindingSet(binding *numaBinding, width int, want []int64) (found Mask) {
	for set := range a.ZoneSets(width) {
		a.effort++
		if a.abandoned() {
			return 0
		}
		if !a.mayBindTo(binding, set) || !a.decideRoomToBind(binding, set, want) {
			continue
		}
		if !binding.shared {
			return set
		}
		if found == 0 || a.branches.answer() {
			found = set
		}
	}
	return found
}

func (m *Machine) mayBindTo(binding *numaBinding, set Mask) bool {
	for zone := range set.Zones() {
		if binding.zoneIDs != nil && !slices.Contains(binding.zoneIDs, m.Zones[zone].ID) {
			return false
		}
	}
	return set&binding.keptUnbound == 0 && !m.crossesSocketsNeedlessly(set)
}

func (a *attempt) decideRoomToBind(binding *numaBinding, set Mask, want []int64) bool {
	var hasRoom []condition
	for r, resource := range a.Resources {
		need := want[r]
		if binding.exclusive && resource.Aligned {
			need = max(need, sumIn(resource.Allocatable, set))
		}
		if need > 0 {
			hasRoom = append(hasRoom, atLeast(a.amountsOf(a.available, r), set, need))
		}
	}
	return a.decide(hasRoom...)
}

// cannotBind is cannotAlign, with the rules that may have kept the pod from a zone that has room.
func (a *attempt) cannotBind(binding *numaBinding, container int, want []int64) *Refusal {
	refusal := a.cannotAlign(container, want)
	shortage := refusal.Cause
	zones := a.Zones
	refusal.Cause = func() string {
		text := shortage()
		if binding.exclusive {
			text = "it needs idle zones to itself; " + text
		}
		if binding.zoneIDs != nil {
			text += fmt.Sprintf("; its numa_ids are %v", binding.zoneIDs)
		} else if binding.zoneCount > 0 {
			text += fmt.Sprintf("; its numa_number is %d", binding.zoneCount)
		}
		for zone := range binding.keptUnbound.Zones() {
			text += fmt.Sprintf("; shared_cores pods need zone %d", zones[zone].ID)
		}
		return text
	}
	return refusal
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
