package ledger

import (
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

const (
	firstPause = tick(10 * time.Second)
	maxPause   = tick(5 * time.Minute)
	// calmTime is how long after one pod leaves a node that others are expected to.
	calmTime = tick(15 * time.Second)
	// maxOrders bounds the replay that lets a bind go at once, and so the
	// uncertainty that our own binds add.
	maxOrders = maxEffort / 8
	// maxHeld bounds the binds that wait on one node.
	maxHeld = 16
	// maxRefusals bounds the verdicts that are kept for one node.
	maxRefusals = 256
)

type node struct {
	mu      sync.Mutex
	entries map[types.UID]*entry
	// held lists the reserved pods whose binds wait their turn.
	held []*entry
	// lastChange is when a pod with a demand last came, started or went.
	lastChange, settledAt tick
	// restlessUntil is calmTime after the last departure.
	restlessUntil tick

	report      *Report // nil while the node has no usable one
	blocked     string  // why aligned pods wait, if report is nil; empty if they need not
	received    tick
	firstReport *Report
	readings    []reading
	// unread says that news of a pod may change how the report reads.
	unread, stale bool

	// checking counts the pods whose end may turn out to be a rejection, or whose failed bind a success.
	checking        int
	rejected, pause tick

	// served is the outlook under which the first held bind last had to wait.
	cached, served *outlook
	shapes         map[string][]kubelet.Placement
	refused        map[string]*kubelet.Demand
}

func (n *node) changed() { n.cached, n.stale = nil, true }

func (n *node) refresh(now tick) {
	if n.stale && n.unread && n.report != nil {
		n.read(now)
	}
	n.stale = false
}

// paused reports whether the node still backs off after a rejection. A newer
// report ends that early; without one, whatever misled us is still in force.
func (n *node) paused(now tick) bool {
	if n.pause == 0 {
		return false
	}
	if len(n.readings) > 0 && n.readings[0].received > n.rejected {
		return now < n.rejected+n.pause
	}
	return now < n.rejected+maxPause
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
