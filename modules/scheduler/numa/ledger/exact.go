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
	place.Regrant = kubelet.AnyOf(candidates).Regrant
	return place
}

// asReported reports whether no pod has come or begun to leave since the report, so that its cores are still as it says.
func (t *timeline) asReported() bool {
	changed := func(pod *timelinePod) bool {
		return pod.role == replayed || (pod.role == inReport && pod.terminating())
	}
	return t.orphaned.IsZero() && !slices.ContainsFunc(t.pods, changed)
}
