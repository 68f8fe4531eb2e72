package kubelet

import (
	"fmt"
	"slices"
	"sync"
)

// This file keeps free the room that the regrants of restart.go need.

// CheckRestart refuses a pod if, once it is placed, a restart of the kubelet could kill it or one of the
// node's pods for want of memory. used must include the Memory of each of the node's regrants.
//
// exact says that the node has an exact report, so that Rehearse may have let pods onto it.
// One regrant may then be safe only as long as another stays where it is.
func (m *Machine) CheckRestart(used Usage, regrants []Regrant, d *Demand, exact bool) (refusal *Refusal, effort int) {
	if len(regrants) == 0 && d.plainInits() == 0 {
		return nil, 0
	}
	anyAway := m.mayRegrantAway(d) || (exact && slices.ContainsFunc(regrants, func(g Regrant) bool { return g.away != 0 }))
	if !anyAway && m.everyZoneHoldsAllMemory(used, d) {
		return nil, 0
	}
	mayPush := exact && slices.ContainsFunc(regrants, func(g Regrant) bool { return m.zonesWithMemory(g.Memory).Width() > 1 })
	prediction := m.Admit(used, d)
	for _, place := range prediction.Placements {
		taken := place.Used.Plus(place.Regrant.Memory)
		after := used.Plus(taken)
		if zone, short := m.shortZone(place.Regrant, after, place.Regrant.zones); short {
			return m.endangers("its", zone, place.Regrant), prediction.Effort
		}
		if contested := place.Regrant.away & m.zonesWithMemory(used); contested != 0 {
			return m.endangersAway("its", contested), prediction.Effort
		}
		for _, g := range regrants {
			// Under an inexact report, every pod whose past is unknown may be away, and the node would take no more.
			if contested := g.away & m.zonesWithMemory(taken); contested != 0 && exact {
				return m.endangersAway("another pod's", contested), prediction.Effort
			}
			atStake := m.zonesWithRoom(g, used)
			if !mayPush || !m.HasMemory(taken) {
				atStake &= m.contestedZones(g, taken)
			}
			if zone, short := m.shortZone(g, after, atStake); short {
				return m.endangers("another pod's", zone, g), prediction.Effort
			}
		}
	}
	return nil, prediction.Effort
}

// everyZoneHoldsAllMemory is true on most nodes, and saves working out where the pod goes.
func (m *Machine) everyZoneHoldsAllMemory(used Usage, d *Demand) bool {
	memory := m.sumRequests(d, app|sidecar|plainInit)
	for r := range memory {
		if m.Resources[r].Kind != Memory {
			memory[r] = 0
		}
	}
	for zone := range m.Zones {
		if !m.zoneHolds(zone, memory, used, upperBound) {
			return false
		}
	}
	return len(used.groups) == 0
}

// zonesWithRoom has the regrant's zones that may have room for it now.
func (m *Machine) zonesWithRoom(g Regrant, used Usage) (set Mask) {
	for zone := range g.zones.Zones() {
		if m.zoneHolds(zone, m.mostIn(g.Memory, zone), used, lowerBound) {
			set |= 1 << zone
		}
	}
	return set
}

// contestedZones has those in which a new pod takes a type of memory that the regrant needs.
func (m *Machine) contestedZones(g Regrant, taken Usage) (set Mask) {
	for r := range m.Resources {
		set |= m.amountsOf(g.Memory, r).occupied() & m.amountsOf(taken, r).occupied()
	}
	return set
}

func (m *Machine) mostIn(u Usage, zone int) []int64 {
	amounts := make([]int64, len(m.Resources))
	for r := range amounts {
		amounts[r] = m.AmountIn(u, r, 1<<zone).Hi
	}
	return amounts
}

// SurvivesRestart reports whether a regrant is sure to find room. used must include its Memory. exact is as for CheckRestart.
func (m *Machine) SurvivesRestart(g Regrant, used Usage, exact bool) bool {
	_, short := m.shortZone(g, used, g.zones)
	return !short && (!exact || g.away == 0)
}

// shortZone finds one of the zones at stake for lack of which the regrant may fail. used includes its Memory.
func (m *Machine) shortZone(g Regrant, used Usage, atStake Mask) (zone int, short bool) {
	var withRoom Mask
	for zone := range g.zones.Zones() {
		if m.hasRoomAfterRestart(g, zone, used) {
			withRoom |= 1 << zone
		}
	}
	if withRoom != 0 && !g.needsEach {
		return 0, false
	}
	for zone := range (atStake &^ withRoom).Zones() {
		return zone, true
	}
	return 0, false
}

func (m *Machine) hasRoomAfterRestart(g Regrant, zone int, used Usage) bool {
	for r, needed := range m.mostIn(g.Memory, zone) {
		if needed > 0 && m.AmountIn(used, r, 1<<zone).Hi > m.Resources[r].Allocatable[zone] {
			return false
		}
	}
	// A zone that is in a memory group is not offered by itself, and an enforcing policy takes nothing wider.
	inGroup := slices.ContainsFunc(used.groups, func(group memoryGroup) bool {
		return group.set != unknownZones && group.set.Has(zone) && group.count.Hi > 0
	})
	return !inGroup || !m.enforces()
}

func (m *Machine) endangers(whose string, zone int, g Regrant) *Refusal {
	return &Refusal{
		Container: WholePod,
		Cause: sync.OnceValue(func() string {
			needed := m.mostIn(g.Memory, zone)
			r := slices.IndexFunc(needed, func(amount int64) bool { return amount > 0 })
			name := m.Resources[r].Name
			return fmt.Sprintf("zone %d must keep %s %s free, which %s init containers need again if the kubelet restarts",
				m.Zones[zone].ID, Format(name, needed[r]), name, whose)
		}),
	}
}
