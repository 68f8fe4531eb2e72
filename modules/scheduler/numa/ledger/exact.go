package ledger

import (
	"slices"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// InitUsage is the part of a pod's usage that only its plain init containers were given.
type InitUsage struct {
	// Kept stays with the pod. Starting is the memory that the kubelet frees when the app starts.
	Kept, Starting kubelet.Usage
}

// exact reports whether Consumers has all that each pod has, with its memory groups.
func (r *Report) exact() bool { return r.Init != nil }

// exactPlacement is for a pod that an exact report lists. Only what a restart of the kubelet would add has to be worked out.
func (n *node) exactPlacement(r *Report, p *podRecord) kubelet.Placement {
	init := r.Init[p.uid]
	place := kubelet.Placement{Used: r.Consumers[p.uid]}
	if !r.Machine.RegrantsMemory(p.demand) || r.Machine.HasMemory(init.Kept) {
		// The restart has happened already.
		return place
	}
	apps := place.Used.Minus(init.Kept).Minus(init.Starting)
	agreeing := func(placements []kubelet.Placement) []kubelet.Placement {
		return slices.DeleteFunc(slices.Clone(placements), func(other kubelet.Placement) bool {
			return !other.Used.Overlaps(apps) || !other.InitKept.Overlaps(init.Kept)
		})
	}
	// An earlier replay knows the zones of init containers that have left no trace.
	candidates := agreeing(p.placements)
	if len(candidates) == 0 {
		candidates = agreeing(n.possiblePlacements(p.demand))
	}
	if len(candidates) == 0 {
		candidates = n.possiblePlacements(p.demand)
	}
	anyCandidate := kubelet.AnyOf(candidates)
	place.Regrant = anyCandidate.Regrant
	// On a machine that enforces nothing, a pod can have too many placements to list, and the candidates then keep no room.
	if regrant, known := r.Machine.RegrantOf(p.demand, apps, init.Kept); known {
		place.Regrant = regrant
	}
	place.InitZones = anyCandidate.InitZones
	return place
}

// asReported reports whether no pod has come or begun to leave since the report, so that its cores are still as it says.
func (t *timeline) asReported() bool {
	changed := func(pod *timelinePod) bool {
		return pod.role == replayed || (pod.role == inReport && pod.terminating())
	}
	return t.orphaned.IsZero() && !slices.ContainsFunc(t.pods, changed)
}

// residents lists the node's pods if an exact report still says all about them. Otherwise known is false.
func (f *forecast) residents(settled bool) (pods []kubelet.Resident, known bool) {
	t := f.results[0].timeline
	if len(f.results) > 1 || !t.orphaned.IsZero() {
		return nil, false
	}
	for _, pod := range t.pods {
		// A pod that came and went unreported can have moved a regrant. By the time the node has settled, a report shows that.
		if pod.role != inReport && !pod.live() && settled {
			continue
		}
		if !pod.listedExactly || pod.terminating() || !pod.starting.IsZero() {
			return nil, false
		}
		pods = append(pods, kubelet.Resident{Demand: pod.demand, Placement: pod.anyPlace})
	}
	return pods, true
}

// rehearse takes a closer look at a pod that may have been refused only for the sake of a restart of the kubelet.
func (n *node) rehearse(f *forecast, demand *kubelet.Demand, refused *Verdict, now timestamp) *Verdict {
	if v := f.rehearsed[demand.Shape]; v != nil {
		return v
	}
	residents, known := f.residents(n.settled(now))
	if !known || len(n.held) > 0 {
		return refused
	}
	v := refused
	m := n.report.Machine
	if choices, safe := m.Rehearse(residents, f.results[0].pairedCPUs, demand); safe {
		v = &Verdict{Machine: m, Choices: choices}
	}
	f.rehearsed.put(demand, v)
	return v
}
