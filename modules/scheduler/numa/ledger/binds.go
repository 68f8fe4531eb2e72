package ledger

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// Reserve charges a pod to a node if it still fits. If the bind has to wait for
// earlier pods to start, turn is not nil, and yields nil when the bind may go.
func (l *Ledger) Reserve(name string, pod *corev1.Pod, demand *kubelet.Demand) (v *Verdict, turn <-chan error) {
	l.update(name, func(n *node) {
		if stale := n.entries[pod.UID]; stale != nil && stale.arrived == never {
			n.drop(stale)
		}
		if v = n.verdict(demand, Change{}, n.held, l.now()); !v.Fits() {
			n.refused[demand.Key] = demand
			return
		}
		if n.entries[pod.UID] != nil {
			return
		}
		e := newEntry(pod, demand, l.now())
		n.entries[e.uid] = e
		if n.report != nil && n.aligns(e) {
			if e.turn = make(chan error, 1); len(n.held) > 0 || !n.mayGoNow(e, l.now()) {
				n.held, turn = append(n.held, e), e.turn
			}
		}
		n.note(e, l.now())
	})
	return v, turn
}

// Unreserve withdraws a reservation, unless its bind has gone through after all.
func (l *Ledger) Unreserve(name string, uid types.UID) {
	l.update(name, func(n *node) {
		if e := n.entries[uid]; e != nil && e.arrived == never {
			n.drop(e)
		}
	})
}

// Doubt is Unreserve for a pod whose bind may have been sent. If it returns true, the
// reservation stays, and the node takes no aligned pod until Resolve is called.
func (l *Ledger) Doubt(name string, uid types.UID) (open bool) {
	l.update(name, func(n *node) {
		switch e := n.entries[uid]; {
		case e == nil || e.arrived != never:
		case e.turn != nil:
			n.drop(e)
		default:
			n.checking, open = n.checking+1, true
		}
	})
	return open
}

// mayGoNow reports whether a held pod, which fits if it is admitted last, also
// harms nobody if it overtakes the pods in flight. If so, it is no longer held.
func (n *node) mayGoNow(e *entry, now tick) bool {
	others := n.selected(func(other *entry) bool {
		return other.turn == nil && other.live() && other.admitted == never && n.aligns(other) && other.demand.Key != e.demand.Key
	})
	before, turn := n.outlook().outcomes, e.turn
	e.bound, e.turn = now, nil
	if len(others) == 0 {
		return true
	}
	known := func(r risk) bool { return slices.ContainsFunc(before, func(o outcome) bool { return o.risks.Has(r) }) }
	for _, o := range n.replay(maxOrders) {
		if o.rough || slices.ContainsFunc(o.risks.UnsortedList(), func(r risk) bool { return !known(r) }) {
			e.turn = turn
			return false
		}
	}
	return true
}

// serve lets held binds go, in order, as far as that is safe.
func (n *node) serve(clock func() tick) {
	for len(n.held) > 0 && (n.cached == nil || n.cached != n.served) {
		e := n.held[0]
		turn := e.turn
		switch v := n.verdict(e.demand, Change{}, nil, clock()); {
		case !v.Fits():
			delete(n.entries, e.uid)
			turn <- errors.New("the pod no longer fits the node")
		case n.report == nil || !n.aligns(e):
			e.bound, e.turn = clock(), nil
			close(turn)
		case n.mayGoNow(e, clock()):
			close(turn)
		default:
			n.served = n.cached
			return
		}
		n.held = n.held[1:]
		n.changed()
	}
}

func (n *node) drop(e *entry) {
	if e.turn != nil {
		e.turn <- errors.New("the reservation was withdrawn")
		n.held = slices.DeleteFunc(slices.Clone(n.held), func(other *entry) bool { return other == e })
	}
	delete(n.entries, e.uid)
	for _, r := range n.readings {
		r.includes.Delete(e)
	}
	n.changed()
}
