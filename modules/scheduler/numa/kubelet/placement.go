package kubelet

import "slices"

// maxPlacements is how many placements PossiblePlacements lists before it merges them into one.
const maxPlacements = 64

// Placement is what the kubelet sets aside for one pod.
type Placement struct {
	// Used belongs to app containers and sidecars. It is all that other exporters' reports show.
	Used Usage
	// InitKept is the CPUs and devices that went to plain init containers and to no later
	// container. The kubelet keeps them for the pod until the pod ends.
	InitKept Usage
	// InitMemory is the memory that went to plain init containers and to no later container.
	// The kubelet frees it when the app starts.
	InitMemory Usage
	// Regrant is the memory that plain init containers get again, after that, if the kubelet restarts.
	Regrant Regrant
	// InitZones has the zones that the plain init containers' CPUs and devices may be from. It is set only if there is a regrant.
	InitZones Mask
}

// AnyInitMemory covers what plain init containers can have, both before the app starts and after.
func (p Placement) AnyInitMemory() Usage { return p.InitMemory.Or(p.Regrant.Memory) }

// Equal compares placements that were predicted for one machine.
func (p Placement) Equal(q Placement) bool {
	return p.Used.equal(q.Used) && p.InitKept.equal(q.InitKept) && p.InitMemory.equal(q.InitMemory) &&
		p.Regrant.equal(q.Regrant) && p.InitZones == q.InitZones
}

// Or is the narrowest placement that covers both p and q.
func (p Placement) Or(q Placement) Placement {
	return Placement{
		Used:       p.Used.Or(q.Used),
		InitKept:   p.InitKept.Or(q.InitKept),
		InitMemory: p.InitMemory.Or(q.InitMemory),
		Regrant:    p.Regrant.or(q.Regrant),
		InitZones:  p.InitZones | q.InitZones,
	}
}

// AnyOf is the narrowest placement that covers all of the given ones.
func AnyOf(placements []Placement) Placement {
	if len(placements) == 0 {
		return Placement{}
	}
	merged := placements[0]
	for _, p := range placements[1:] {
		merged = merged.Or(p)
	}
	return merged
}

// PossiblePlacements lists the placements that a pod can have, whatever else
// was on the machine when the pod came. The list is never empty.
func (m *Machine) PossiblePlacements(d *Demand) []Placement {
	p := m.explore(m.AnyUsage(), d, searchOptions{placements: true})
	switch {
	case p.Incomplete || len(p.Placements) == 0:
		groups := AnyOf(p.Placements).Used.MemoryGroups().OrNothing()
		return []Placement{{
			Used:      m.InUnknownZones(m.SteadyRequest(d)).Plus(groups),
			InitKept:  m.InUnknownZones(m.sumRequests(d, plainInit)).OrNothing(),
			Regrant:   m.regrantOfUnknownPlace(d),
			InitZones: m.AllZones(),
		}}
	case len(p.Placements) > maxPlacements:
		return []Placement{AnyOf(p.Placements)}
	default:
		return p.Placements
	}
}

// LetsPodsJoinMemoryGroups reports whether a pod whose memory fits one zone may be put in an existing
// group of several. The pod then keeps the group alive, and no report shows that.
func (m *Machine) LetsPodsJoinMemoryGroups() bool {
	hasMemory := slices.ContainsFunc(m.Resources, func(r Resource) bool { return r.Kind == Memory })
	return hasMemory && !m.Dynamic && (m.Policy == BestEffort || m.Policy == None)
}

// WithUnknownPast adds to a placement that its pod may have joined a memory group which we never saw.
// With two zones that changes nothing, as their only group overlaps the pod's own zone in any case.
func (m *Machine) WithUnknownPast(place Placement) Placement {
	if len(m.Zones) <= 2 || !m.LetsPodsJoinMemoryGroups() {
		return place
	}
	inKnownGroup := slices.ContainsFunc(place.Used.groups, func(g memoryGroup) bool { return g.count.Lo > 0 })
	if m.HasMemory(place.Used) && !inKnownGroup {
		place.Used = place.Used.Plus(Usage{}.WithMemoryGroup(unknownZones).OrNothing())
	}
	return place
}

func appendIfNew(placements []Placement, p Placement) []Placement {
	if slices.ContainsFunc(placements, p.Equal) {
		return placements
	}
	return append(placements, p)
}
