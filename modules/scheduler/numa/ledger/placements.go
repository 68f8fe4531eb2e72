package ledger

import (
	"slices"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// reportedPlacements lists where a pod that an interpretation includes can be. The ledger needs
// that to free the right zones when the pod goes, and to charge what its init containers keep.
func (n *node) reportedPlacements(in interpretation, p *podRecord) []kubelet.Placement {
	listedUsage, listed := in.Consumers[p.uid]
	switch {
	case !in.Machine.Aligns(p.demand):
		return []kubelet.Placement{{Used: listedUsage}}
	case listed && in.exact():
		return []kubelet.Placement{n.exactPlacement(in.Report, p)}
	case listed:
		return []kubelet.Placement{n.listedPlacement(in.Report, p, listedUsage)}
	case in.Consumers != nil:
		// The report passed the pod over, so all that it has is charged on top, as InitKept is.
		anywhere := kubelet.AnyOf(n.possiblePlacements(p.demand))
		anywhere.InitKept = anywhere.Used.Plus(anywhere.InitKept)
		anywhere.Used = kubelet.Usage{}
		return []kubelet.Placement{anywhere}
	default:
		return n.inferredPlacements(in.Report, p)
	}
}

// listedPlacement adds to a pod's usage in a report what reports leave out:
// memory groups, and the resources of init containers.
func (n *node) listedPlacement(r *Report, p *podRecord, used kubelet.Usage) kubelet.Placement {
	all := n.possiblePlacements(p.demand)
	agreeing := func(placements []kubelet.Placement) (place kubelet.Placement, found bool) {
		differs := func(place kubelet.Placement) bool { return !place.Used.Overlaps(used) }
		matching := slices.DeleteFunc(r.withRoomFor(placements), differs)
		place = kubelet.AnyOf(matching)
		place.Used = used.Plus(place.Used.MemoryGroups())
		return place, len(matching) > 0
	}
	if r.Machine.LetsPodsJoinMemoryGroups() {
		// Only a replay knows whether the pod has joined a group.
		if place, found := agreeing(p.placements); found {
			return place
		}
	}
	if place, found := agreeing(all); found {
		return r.Machine.WithUnknownPast(place)
	}
	// The report caught the pod half admitted, or leaves some of its resources out. Charge those on top.
	missing := r.Machine.SteadyRequest(p.demand)
	for i, need := range missing {
		missing[i] = max(0, need-r.Machine.AmountIn(used, i, r.Machine.AllZones()).Hi)
	}
	place := kubelet.AnyOf(all)
	place.Used = used
	place.InitKept = place.InitKept.Plus(r.Machine.InUnknownZones(missing))
	return place
}

// inferredPlacements is for a report that gives only each zone's total. It prefers what
// an earlier replay found, then what the pod's shape allows, and last any zones at all.
func (n *node) inferredPlacements(r *Report, p *podRecord) []kubelet.Placement {
	if replayed := r.withRoomFor(p.placements); len(replayed) > 0 {
		return replayed
	}
	all := n.possiblePlacements(p.demand)
	if byShape := r.withRoomFor(all); len(byShape) > 0 {
		for i, place := range byShape {
			byShape[i] = r.Machine.WithUnknownPast(place)
		}
		return byShape
	}
	place := kubelet.AnyOf(all)
	place.Used = r.Machine.InUnknownZones(r.Machine.SteadyRequest(p.demand))
	return []kubelet.Placement{r.Machine.WithUnknownPast(place)}
}

// withRoomFor returns a new slice of the placements that use no more of any zone than the report shows in use.
func (r *Report) withRoomFor(placements []kubelet.Placement) []kubelet.Placement {
	return slices.DeleteFunc(slices.Clone(placements), func(place kubelet.Placement) bool {
		return !r.Used.Minus(place.Used).Possible()
	})
}

// possiblePlacements lists where a pod of some shape can be, if nothing else is known. The slice is shared.
func (n *node) possiblePlacements(d *kubelet.Demand) []kubelet.Placement {
	return n.machines.possiblePlacements(n.report.Machine, d)
}

// forgetPlacements is called when the machine changes, as a placement has meaning only for one machine.
func (n *node) forgetPlacements() {
	for _, p := range n.pods {
		p.placements = nil
	}
}
