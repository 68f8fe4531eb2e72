package kubelet

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// The memory manager forgets an init container once the next container starts. A kubelet that restarts
// admits its pods again, and so grants each finished init container its memory once more. It keeps that
// memory for the pod, and only keelson's reporter shows it. If no zone has room for it, the kubelet kills the running pod.
//
// Nothing in the API says for certain that a kubelet has restarted, or is about to. So that memory
// always counts as possibly in use, and no other pod may take the room that it would need.

// Regrant is what a restart of the kubelet grants to one pod's finished init containers.
// The zero value is nothing.
type Regrant struct {
	// Memory covers no restart, and each zone that the memory may come from.
	Memory Usage
	// zones has the zones in which room saves the pod. It is empty if no room that we could keep would.
	zones Mask
	// needsEach says that the pod needs room in each of the zones, and not in any one of them.
	needsEach bool
	// away has the zones that the memory may be drawn to, in which the pod has none now. See away.go.
	away Mask
}

func (g Regrant) equal(h Regrant) bool {
	return g.zones == h.zones && g.needsEach == h.needsEach && g.away == h.away && g.Memory.equal(h.Memory)
}

func (g Regrant) or(h Regrant) Regrant {
	return Regrant{Memory: g.Memory.Or(h.Memory), zones: g.zones | h.zones, needsEach: g.needsEach || h.needsEach, away: g.away | h.away}
}

// NeedsRoom reports whether the pod's survival depends on what other pods take.
func (g Regrant) NeedsRoom() bool { return g.zones|g.away != 0 }

// AppendKey appends bytes that are the same for equal regrants of one machine.
func (g Regrant) AppendKey(key []byte) []byte {
	key = binary.AppendUvarint(key, uint64(g.zones))
	key = binary.AppendUvarint(key, uint64(g.away))
	key = fmt.Append(key, g.needsEach)
	return g.Memory.AppendKey(key)
}

// initMemory is the most that the pod's plain init containers can be granted again in one zone, and in all.
// In one zone, they reuse each other's memory, unless a sidecar comes between them.
func (m *Machine) initMemory(d *Demand) (inOneZone, inAll []int64) {
	inOneZone = make([]int64, len(m.Resources))
	inAll = make([]int64, len(m.Resources))
	reusable := make([]int64, len(m.Resources))
	for _, c := range d.containers {
		for _, request := range c.requests {
			r := m.alignedIndex(request.name)
			switch {
			case r < 0 || m.Resources[r].Kind != Memory:
			case c.kind == plainInit:
				inAll[r] += request.amount
				inOneZone[r] += max(0, request.amount-reusable[r])
				reusable[r] = max(reusable[r], request.amount)
			default:
				reusable[r] = max(0, reusable[r]-request.amount)
			}
		}
	}
	return inOneZone, inAll
}

// RegrantsMemory reports whether a restart of the kubelet would grant the pod anything.
func (m *Machine) RegrantsMemory(d *Demand) bool {
	_, inAll := m.initMemory(d)
	return anyPositive(inAll)
}

// regrant is for a pod that has just been admitted, and whose other containers use own.
func (a *attempt) regrant(d *Demand, own Usage) Regrant {
	if len(a.memory.reusable) == 0 {
		return Regrant{}
	}
	var home Mask
	for _, memory := range a.memory.reusable {
		if memory.set.Width() > 1 && a.enforces() {
			return a.regrantAnywhere(d)
		}
		home |= memory.set
	}
	return a.regrantFrom(home, d, own, a.reusable)
}

// RegrantOf is for a running pod whose report says what it has. known is false if the answer also depends on where its init containers ran.
func (m *Machine) RegrantOf(d *Demand, own, initKept Usage) (g Regrant, known bool) {
	if m.enforces() {
		return Regrant{}, false
	}
	return m.regrantFrom(m.zonesWithMemory(own), d, own, initKept), true
}

// regrantFrom is for a pod whose plain init containers first had their memory in home.
func (m *Machine) regrantFrom(home Mask, d *Demand, own, initKept Usage) Regrant {
	inOneZone, inAll := m.initMemory(d)
	if !m.enforces() && !m.someZoneCovers(inOneZone) {
		// Room for memory that spans zones is not kept. It would be most of the machine.
		return m.regrantAnywhere(d)
	}
	var possible, certain Mask
	for zone := range m.Zones {
		if m.zoneHolds(zone, inOneZone, own, lowerBound) {
			possible |= 1 << zone
		}
		if m.zoneHolds(zone, inOneZone, own, upperBound) {
			certain |= 1 << zone
		}
	}
	if possible == 0 && home.Width() > 1 && !m.enforces() {
		// No one zone has room, but the pod's memory group may.
		return m.regrantAnywhere(d)
	}
	tied, free := m.initContainersByTie(d)
	if m.PodScope && m.enforces() && m.keepsItsZones(d) {
		free = false
	}
	g := Regrant{zones: certain}
	if tied {
		g.zones &= home
		g.needsEach = true
	}
	switch {
	case tied && !free:
		possible = home
		if g.zones == 0 && d.plainInits() == 1 {
			// The pod leaves too little room itself, so a restart kills it and grants it nothing.
			return Regrant{}
		}
	case d.plainInits() > 1:
		// The smaller init containers fit in more zones than all of them together.
		possible = m.AllZones()
	}
	g.Memory = m.upToInZones(possible, inOneZone, inAll)
	if m.mayRegrantAway(d) {
		g.away = m.zonesAway(own.Plus(initKept))
	}
	return g
}

func (m *Machine) someZoneCovers(amounts []int64) bool {
	for zone := range m.Zones {
		if m.allocatableCovers(1<<zone, amounts) {
			return true
		}
	}
	return false
}

// regrantOfUnknownPlace is for a pod whose placements are too many to list. It keeps room in the zones that can hold all of the pod.
func (m *Machine) regrantOfUnknownPlace(d *Demand) Regrant {
	if !m.RegrantsMemory(d) {
		return Regrant{}
	}
	own := m.InUnknownZones(m.SteadyRequest(d))
	return m.regrantAnywhere(d).or(m.regrantFrom(m.AllZones(), d, own, Usage{}))
}

// regrantAnywhere covers any regrant that the pod can have, and keeps no room for it.
func (m *Machine) regrantAnywhere(d *Demand) Regrant {
	_, inAll := m.initMemory(d)
	if !anyPositive(inAll) {
		return Regrant{}
	}
	return Regrant{Memory: m.InUnknownZones(inAll).OrNothing()}
}

// initContainersByTie reports whether some plain init container needs the zone that it had before, and whether some
// may get another. The kubelet remembers their CPUs and devices, and an enforcing policy keeps memory beside those.
func (m *Machine) initContainersByTie(d *Demand) (tied, free bool) {
	if m.PodScope && m.Policy != None {
		// The pod's zone is chosen again from the hints that the managers can rebuild, which may ignore memory.
		return true, true
	}
	if !m.enforces() {
		return false, true
	}
	for _, c := range d.containers {
		if c.kind != plainInit {
			continue
		}
		pinned := slices.ContainsFunc(c.requests, func(r request) bool {
			return KindOf(r.name) != Memory && m.alignedIndex(r.name) >= 0
		})
		tied = tied || pinned
		free = free || !pinned
	}
	return tied, free
}

// keepsItsZones reports whether the pod has CPUs or devices. Under pod scope, every hint that the kubelet rebuilds includes their zones.
func (m *Machine) keepsItsZones(d *Demand) bool {
	for r, peak := range m.peakRequest(d) {
		if peak > 0 && m.Resources[r].Kind != Memory {
			return true
		}
	}
	return false
}

func (d *Demand) plainInits() (count int) {
	for _, c := range d.containers {
		if c.kind == plainInit {
			count++
		}
	}
	return count
}

func (m *Machine) upToInZones(set Mask, inOneZone, inAll []int64) Usage {
	u := m.emptyUsage()
	for r := range m.Resources {
		amounts := m.amountsOf(u, r)
		for zone := range set.Zones() {
			amounts[zone] = upTo(inOneZone[r])
		}
		amounts.setTotal(upTo(min(inAll[r], inOneZone[r]*int64(set.Width()))))
	}
	return u
}

func lowerBound(amount Interval) int64 { return max(0, amount.Lo) }

func upperBound(amount Interval) int64 { return amount.Hi }

// zoneHolds reports whether a zone has room for the amounts, beside one bound of a usage.
func (m *Machine) zoneHolds(zone int, amounts []int64, used Usage, bound func(Interval) int64) bool {
	for r, amount := range amounts {
		if amount > 0 && bound(m.AmountIn(used, r, 1<<zone))+amount > m.Resources[r].Allocatable[zone] {
			return false
		}
	}
	return true
}
