package ledger

import (
	"slices"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// footprints lists where a pod that the reading includes can be.
func (n *node) footprints(r reading, e *entry) []kubelet.Placement {
	listed, exact := r.Consumers[e.uid]
	if !r.Machine.Aligns(e.demand) {
		return []kubelet.Placement{{Used: listed}}
	}
	if r.Consumers != nil && !exact {
		hull := kubelet.HullOf(n.anyFootprint(e.demand))
		return []kubelet.Placement{{Held: hull.Used.Plus(hull.Held), Init: hull.Init}}
	}
	fitting := func(all []kubelet.Placement) []kubelet.Placement {
		return slices.DeleteFunc(slices.Clone(all), func(p kubelet.Placement) bool {
			return exact && !p.Used.Overlaps(listed) || !r.Used.Minus(p.Used).Possible()
		})
	}
	var possible []kubelet.Placement
	if !exact {
		possible = fitting(e.footprints)
	}
	if len(possible) == 0 {
		possible = fitting(n.anyFootprint(e.demand))
	}
	switch {
	case exact && len(possible) > 0:
		hull := kubelet.HullOf(possible)
		return []kubelet.Placement{{Used: listed.Plus(hull.Used.Groups()), Held: hull.Held, Init: hull.Init}}
	case exact:
		// The report caught the pod half admitted, or leaves some of its resources out.
		missing := unexplained(&Report{Machine: r.Machine, Used: listed}, []*entry{e})
		for i := range missing {
			missing[i] = max(0, -missing[i])
		}
		hull := kubelet.HullOf(n.anyFootprint(e.demand))
		return []kubelet.Placement{{Used: listed, Held: hull.Held.Plus(r.Machine.Anywhere(missing)), Init: hull.Init}}
	case len(possible) == 0:
		hull := kubelet.HullOf(n.anyFootprint(e.demand))
		hull.Used = r.Machine.Anywhere(r.Machine.Lasting(e.demand))
		return []kubelet.Placement{hull}
	default:
		return possible
	}
}

func (n *node) anyFootprint(d *kubelet.Demand) []kubelet.Placement {
	const most = 64
	if len(n.shapes) > most {
		clear(n.shapes)
	}
	if n.shapes[d.Key] == nil {
		n.shapes[d.Key] = n.report.Machine.Footprints(d)
	}
	return n.shapes[d.Key]
}
