package ledger

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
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

// Verdict says whether a pod of some shape can be bound to a node next. It is shared.
type Verdict struct {
	// Refusal is set if the pod may not fit.
	Refusal *kubelet.Refusal
	// Blocked is set if the node takes no aligned pod, whatever its shape.
	Blocked string
	// Hopeless says that evicting pods would not help.
	Hopeless bool
	// Machine and Choices are for scoring: the steps of each way that the pod may be placed.
	Machine *kubelet.Machine
	Choices [][]kubelet.Step
}

// Fits reports whether the kubelet is sure to admit the pod.
func (v *Verdict) Fits() bool { return v.Refusal == nil && v.Blocked == "" }

// Explain says why a pod does not fit.
func (v *Verdict) Explain(pod *corev1.Pod) string {
	if v.Refusal != nil {
		return v.Refusal.Explain(pod)
	}
	return v.Blocked
}

// Change is a supposition about a node, as preemption and nomination make.
type Change struct {
	Removed []*corev1.Pod
	Added   []*kubelet.Demand
	// Wary also refuses a pod that the next departure could undo, while pods are leaving the node.
	Wary bool
	// Memo, if set, belongs to the shape that is judged.
	Memo *Memo
	// emptied supposes that the pods which are terminating have gone.
	emptied bool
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
		for _, o := range prediction.Outcomes {
			after.add(used.Plus(o.Used).Plus(o.Held))
			init = init.Hull(o.Init)
		}
		if prediction.Refusal != nil {
			after.add(used)
		}
	}
	return after, doubt.Plus(init)
}

// displaces reports whether a pod, which is admitted before the nominated ones,
// would take the zones that one of them waits for.
func (n *node) displaces(demand *kubelet.Demand, change Change, held []*entry) bool {
	for i, nominated := range change.Added {
		fitsAfter := func(first ...*kubelet.Demand) bool {
			return n.judge(nominated, Change{Removed: change.Removed, Added: slices.Concat(first, change.Added[:i]), emptied: true}, held).Fits()
		}
		if n.report.Machine.Aligns(nominated) && fitsAfter() && !fitsAfter(demand) {
			return true
		}
	}
	return false
}

// exposed reports whether more room could get a pod rejected: its first container
// may move to a zone that has just opened, and leave the others no way to follow.
func (n *node) exposed(demand *kubelet.Demand, change Change, held []*entry) bool {
	var most kubelet.Usage
	for _, view := range n.viewsAfter(change, held) {
		most = most.Hull(view)
	}
	return n.report.Machine.Judge(most, demand).Refusal != nil
}

func (n *node) judge(demand *kubelet.Demand, change Change, held []*entry) *Verdict {
	m := n.report.Machine
	v, budget := &Verdict{Machine: m}, maxEffort
	for _, view := range n.viewsAfter(change, held) {
		prediction := m.Judge(view, demand)
		if budget -= prediction.Effort; budget < 0 {
			return &Verdict{Refusal: kubelet.TooManyCases()}
		}
		if prediction.Refusal != nil {
			return &Verdict{Refusal: prediction.Refusal, Hopeless: m.Judge(kubelet.Usage{}, demand).Refusal != nil}
		}
		for _, o := range prediction.Outcomes {
			v.Choices = append(v.Choices, o.Steps)
		}
	}
	if len(v.Choices) == 0 {
		return &Verdict{Blocked: "the node's topology report contradicts its pods", Hopeless: len(change.Removed) == 0}
	}
	return v
}
