package ledger

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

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

// Fit judges a pod for a node. Once a refused shape fits, Reopened names it.
func (l *Ledger) Fit(name string, demand *kubelet.Demand, change Change) *Verdict {
	n := l.lock(name)
	defer n.mu.Unlock()
	// The nodes of one cycle go by the time of its memo, or later, and spare the clock.
	now := tick(l.last.Load())
	if change.Memo == nil {
		now = l.now()
	}
	v := n.verdict(demand, change, n.held, now)
	wary := change.Wary && now < n.restlessUntil && n.report != nil && n.report.Machine.Stepwise(demand)
	if wary && v.Fits() && n.exposed(demand, change, n.held) {
		v = &Verdict{Blocked: "pods are leaving the node, and room that opens could draw a container to a zone too small for the rest", Hopeless: true}
	}
	if !v.Fits() && len(change.Removed) == 0 {
		n.refused[demand.Key] = demand
	}
	return v
}

// Reopened returns the shapes that some node refused and would now take. A shape
// for which wanted is false is no longer followed.
func (l *Ledger) Reopened(wanted func(shape string) bool) (shapes []string) {
	l.each(func(n *node) {
		for key, demand := range n.refused {
			if !wanted(key) {
				delete(n.refused, key)
			} else if n.verdict(demand, Change{}, n.held, l.now()).Fits() {
				delete(n.refused, key)
				shapes = append(shapes, key)
			}
		}
	})
	return shapes
}

func (n *node) verdict(demand *kubelet.Demand, change Change, held []*entry, now tick) *Verdict {
	n.refresh(now)
	blocked := func(why string) *Verdict { return &Verdict{Blocked: why, Hopeless: true} }
	switch {
	case n.report == nil:
		return blocked(n.blocked)
	case !n.report.Machine.Aligns(demand):
		return &Verdict{}
	case n.checking > 0:
		return blocked("what became of a pod on the node is not known yet")
	case n.paused(now):
		return blocked("the node's kubelet rejected a pod a moment ago")
	case len(n.readings) == 0 || n.readings[0].Machine != n.report.Machine:
		return blocked("the node's topology report does not match its pods yet")
	case len(held) >= maxHeld:
		return blocked("too many pods already wait for the node's kubelet")
	case n.displaces(demand, change, held):
		return &Verdict{Blocked: "the pod would take the NUMA zone that a nominated pod waits for"}
	case !n.isPlain(change, held):
		return n.judge(demand, change, held)
	}
	n.viewsAfter(change, held)
	o := n.outlook()
	return change.Memo.verdict(o.situation, func() *Verdict {
		if v := o.refusals[demand.Key]; v != nil {
			return v
		}
		v := n.judge(demand, change, held)
		if !v.Fits() {
			if o.refusals == nil || len(o.refusals) > maxRefusals {
				o.refusals = map[string]*Verdict{}
			}
			o.refusals[demand.Key] = v
		}
		return v
	})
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
		v.Choices = append(v.Choices, prediction.Choices...)
	}
	if len(v.Choices) == 0 {
		return &Verdict{Blocked: "the node's topology report contradicts its pods", Hopeless: len(change.Removed) == 0}
	}
	return v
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
