package kubelet

import "slices"

// memoryState is what the memory manager remembers, beyond the free amounts.
type memoryState struct {
	groups []groupState
	// reusable is what plain init containers were given. Only a container with the same set can reuse it.
	reusable []reusableMemory
	// brokeGroup says that memoryZones has refused a container which the kubelet would give one zone of a group.
	brokeGroup bool
}

// groupState is a memoryGroup whose count can be used in a condition, with onlyZone.
type groupState struct {
	set   Mask
	count zoneAmounts
}

func newGroupState(set Mask, count Interval) groupState {
	return groupState{set: set, count: zoneAmounts{count, count}}
}

type reusableMemory struct {
	set     Mask
	amounts []int64
}

func (s *memoryState) reset(groups []memoryGroup) {
	s.reusable = s.reusable[:0]
	s.groups = s.groups[:0]
	s.brokeGroup = false
	for _, group := range groups {
		if count := group.count.nonNegative(); count.Hi > 0 {
			s.groups = append(s.groups, newGroupState(group.set, count))
		}
	}
}

// reusableOn mirrors the memory manager's getPodReusableMemory.
func (s *memoryState) reusableOn(set Mask, r int) int64 {
	for _, memory := range s.reusable {
		if memory.set == set {
			return memory.amounts[r]
		}
	}
	return 0
}

// onlyMemory is want with everything but memory and hugepages set to 0.
func (a *attempt) onlyMemory(want []int64) []int64 {
	memory := a.amounts.take(len(want))
	for r, amount := range want {
		if a.Resources[r].Kind == Memory {
			memory[r] = amount
		}
	}
	return memory
}

// memoryWidth is the fewest zones whose allocatable memory and hugepages cover want together.
func (a *attempt) memoryWidth(want []int64) int {
	width := 1
	types := 0
	for r, amount := range want {
		if amount > 0 {
			width = max(width, fewestZones(a.Resources[r].Allocatable, amount))
			types++
		}
	}
	if types <= 1 {
		return width
	}
	// Each type fits in that many zones, but perhaps not in the same ones.
	for ; width < len(a.Zones); width++ {
		for set := range a.ZoneSets(width) {
			a.effort++
			if a.allocatableCovers(set, want) || a.abandoned() {
				return width
			}
		}
	}
	return width
}

func (m *Machine) allocatableCovers(set Mask, want []int64) bool {
	for r, amount := range want {
		if sumIn(m.Resources[r].Allocatable, set) < amount {
			return false
		}
	}
	return true
}

// decideMemoryGroupsAllow applies the memory manager's rule that a zone serves one set at a time.
// A set may be used if it is a group already. Otherwise it must overlap no group, and if it
// has several zones, none of their memory may be in use.
func (a *attempt) decideMemoryGroupsAllow(set Mask) bool {
	conditions := make([]condition, 0, 8)
	for _, group := range a.memory.groups {
		switch {
		case group.set == unknownZones:
			// Such a group may overlap any set. A container that needs one zone could join it instead.
			if set.Width() > 1 {
				conditions = append(conditions, nothingIn(group.count, onlyZone))
			}
		case set.Width() == 1 && set&a.LeftTheirGroups != 0:
			// The group no longer has a hold on this zone.
		case group.set == set && set&a.LeftTheirGroups == 0:
			if a.decide(atLeast(group.count, onlyZone, 1)) {
				return true
			}
		case group.set&set != 0:
			conditions = append(conditions, nothingIn(group.count, onlyZone))
		}
	}
	for r := range a.Resources {
		if set.Width() > 1 && a.Resources[r].Kind == Memory {
			allocatable := sumIn(a.Resources[r].Allocatable, set)
			conditions = append(conditions, atLeast(a.amountsOf(a.available, r), set, allocatable))
		}
	}
	return a.decide(conditions...)
}

// cannotBeGroup is true for a set of several zones that is sure to fail decideMemoryGroupsAllow, as it has other memory in use.
func (a *attempt) cannotBeGroup(set Mask) bool {
	if set.Width() == 1 || slices.ContainsFunc(a.memory.groups, func(group groupState) bool { return group.set == set }) {
		return false
	}
	for r, resource := range a.Resources {
		if resource.Kind == Memory && a.AmountIn(a.available, r, set).Hi < sumIn(resource.Allocatable, set) {
			return true
		}
	}
	return false
}

// memoryZones is the set that the memory manager's Allocate uses, or 0 if it rejects the container.
func (a *attempt) memoryZones(want []int64, chosen hint) Mask {
	hasRoom := make([]condition, 0, 8)
	for r, amount := range want {
		if amount > 0 {
			hasRoom = append(hasRoom, atLeast(a.amountsOf(a.available, r), chosen.set, amount))
		}
	}
	if a.decide(hasRoom...) {
		// The kubelet would let a hint of one zone break up a group. We refuse such a pod.
		if !a.decideMemoryGroupsAllow(chosen.set) {
			a.memory.brokeGroup = chosen.set.Width() == 1
			return 0
		}
		return chosen.set
	}
	wider := a.extendHint(chosen.set, want)
	if wider != 0 && chosen.preferred && wider.Width() != a.memoryWidth(want) {
		return 0
	}
	return wider
}

// extendHint finds the narrowest set that contains the hinted one and has room, or returns 0.
// It mirrors the memory manager's extendTopologyManagerHint and getDefaultHint.
func (a *attempt) extendHint(hinted Mask, want []int64) Mask {
	for width := max(hinted.Width(), a.memoryWidth(want)); width <= len(a.Zones); width++ {
		for set := range a.ZoneSets(width) {
			if set&hinted == hinted && a.decideOffered(set, want) {
				return set
			}
			a.effort++
			if a.abandoned() {
				return 0
			}
		}
	}
	return 0
}

// grantMemory gives a container memory from a set that has room. It mirrors the
// memory manager's updateMachineState and updatePodReusableMemory.
func (a *attempt) grantMemory(set Mask, want []int64, kind containerKind) {
	at := slices.IndexFunc(a.memory.reusable, func(m reusableMemory) bool { return m.set == set })
	if at < 0 && kind == plainInit {
		at = len(a.memory.reusable)
		a.memory.reusable = append(a.memory.reusable, reusableMemory{set: set, amounts: a.amounts.take(len(want))})
	}
	for r, amount := range want {
		reusable := a.memory.reusableOn(set, r)
		if amount > reusable {
			a.takeInZoneOrder(r, set, amount-reusable)
		}
		if kind == plainInit {
			a.memory.reusable[at].amounts[r] = max(reusable, amount)
		} else if at >= 0 {
			a.memory.reusable[at].amounts[r] = max(0, reusable-amount)
		}
	}
	if set.Width() == 1 {
		return
	}
	// The set is now certainly a group. For the rest of this pod, its exact count does not matter.
	a.memory.groups = slices.DeleteFunc(a.memory.groups, func(group groupState) bool { return group.set == set })
	a.memory.groups = append(a.memory.groups, newGroupState(set, exactly(1)))
	if kind != plainInit {
		a.granted = a.granted.WithMemoryGroup(set)
	}
}

// takeInZoneOrder takes memory that the set is known to have. It empties each zone before it uses the next.
func (a *attempt) takeInZoneOrder(r int, set Mask, amount int64) {
	available := a.amountsOf(a.available, r)
	got := zoneAmounts(a.intervals.take(len(available)))
	rest := exactly(amount)
	for zone := range set.Zones() {
		free := available[zone]
		got[zone] = Interval{Lo: min(free.Lo, rest.Lo), Hi: min(free.Hi, rest.Hi)}
		available[zone] = free.minus(rest).nonNegative()
		rest = rest.minus(free).nonNegative()
	}
	got.setTotal(exactly(amount))
	available.setTotal(available.total().minus(exactly(amount)).nonNegative())
	a.tighten(got)
	a.tighten(available)
	a.amountsOf(a.granted, r).add(got)
}

// unreusedInitMemory is the memory of plain init containers that no later container took over.
func (a *attempt) unreusedInitMemory() (total Usage) {
	for _, memory := range a.memory.reusable {
		part := a.emptyUsage()
		for r, amount := range memory.amounts {
			copy(a.amountsOf(part, r), a.splitOver(a.amountsOf(a.granted, r), memory.set, amount))
		}
		total = total.Plus(part)
		if memory.set.Width() > 1 {
			total = total.WithMemoryGroup(memory.set)
		}
	}
	return total
}
