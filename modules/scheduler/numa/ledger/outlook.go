package ledger

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// outlook is the states that the kubelet can be in once all that is in flight
// has landed. It holds until the node's next change.
type outlook struct {
	outcomes  []outcome // one for each reading
	views     []kubelet.Usage
	situation situation
	// refusals are asked for again and again while pods wait. Shapes that fit are
	// not kept, as a burst of mixed pods would leave one each on every node.
	refusals map[string]*Verdict
}

func (n *node) outlook() *outlook {
	if n.cached != nil {
		return n.cached
	}
	n.cached = &outlook{outcomes: n.replay(maxEffort)}
	learnt := map[*entry][]kubelet.Placement{}
	for _, o := range n.cached.outcomes {
		for _, r := range o.residents {
			if r.standing == replayed {
				learnt[r.entry] = append(learnt[r.entry], r.places...)
			}
		}
	}
	for e, places := range learnt {
		e.footprints = places
	}
	// A pod that one reading includes and another does not could be anywhere.
	for _, r := range n.readings {
		for e := range r.includes {
			if learnt[e] != nil {
				e.footprints = nil
			}
		}
	}
	return n.cached
}

func (n *node) replay(budget int) (outcomes []outcome) {
	for _, r := range n.readings {
		o := n.timeline(r).replay(budget)
		if o.rough {
			o = o.roughly(n.anyFootprint)
		}
		// A reading under which a started pod was rejected is wrong.
		if len(o.worlds) > 0 {
			outcomes = append(outcomes, o)
		}
	}
	if len(outcomes) == 0 {
		return []outcome{n.timeline(n.readings[0]).roughly(n.anyFootprint)}
	}
	return outcomes
}

// viewsAfter is views, remembered for the common case.
func (n *node) viewsAfter(change Change, held []*entry) []kubelet.Usage {
	if !n.isPlain(change, held) {
		return n.views(change, held)
	}
	o := n.outlook()
	if o.views == nil {
		o.views = n.views(change, held)
		o.situation = situationOf(n.report.Machine, o.views)
	}
	return o.views
}

func (n *node) isPlain(change Change, held []*entry) bool {
	return len(change.Removed)+len(change.Added) == 0 && !change.emptied && len(held) == len(n.held)
}

// views returns what the next pod may find, after the supposed change and the held binds.
func (n *node) views(change Change, held []*entry) (views []kubelet.Usage) {
	removed := make([]types.UID, len(change.Removed))
	for i, pod := range change.Removed {
		removed[i] = uidOf(pod)
	}
	var ahead []*kubelet.Demand
	for _, e := range held {
		if !slices.Contains(removed, e.uid) {
			ahead = append(ahead, e.demand)
		}
	}
	for _, o := range n.outlook().outcomes {
		w, t := o.worlds, *o.timeline
		t.residents = slices.DeleteFunc(slices.Clone(t.residents), func(r *resident) bool {
			victim := r.live() && (slices.Contains(removed, r.uid) || change.emptied && r.leaving != never)
			if victim {
				w = w.without(r)
			}
			return victim
		})
		doubt := t.doubt(window{horizon, horizon}, func(*resident) bool { return true })
		for _, demand := range slices.Concat(ahead, change.Added) {
			w, doubt = n.admitLast(w, doubt, demand)
		}
		for _, used := range w.sorted() {
			views = append(views, used.Plus(doubt))
		}
	}
	return views
}

func (n *node) admitLast(w worlds, doubt kubelet.Usage, demand *kubelet.Demand) (worlds, kubelet.Usage) {
	after, budget := worlds{}, maxOrders
	var init kubelet.Usage
	for _, used := range w.sorted() {
		prediction := n.report.Machine.Admit(used.Plus(doubt), demand)
		if budget -= prediction.Effort; budget < 0 || prediction.Incomplete {
			hull := kubelet.HullOf(n.anyFootprint(demand))
			return w, doubt.Plus(hull.Used.Plus(hull.Held).Plus(hull.Init).Maybe())
		}
		for _, o := range prediction.Placements {
			after.add(used.Plus(o.Used).Plus(o.Held))
			init = init.Hull(o.Init)
		}
		if prediction.Refusal != nil {
			after.add(used)
		}
	}
	return after, doubt.Plus(init)
}
