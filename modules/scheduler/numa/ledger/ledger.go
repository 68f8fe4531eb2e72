// Package ledger knows what each node's kubelet may hold right now.
//
// A report is a picture of the past. The ledger works out which pods it shows,
// then replays what has happened since through the kubelet model, in every order
// that the API leaves open. A pod fits only if it is admitted in all of them.
package ledger

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// NoReport is why an aligned pod waits for a node of which nothing is known.
const NoReport = "the node has no topology report"

// Ledger is safe for concurrent use.
type Ledger struct {
	clock    clock.PassiveClock
	last     atomic.Int64
	synced   atomic.Bool
	machines machines

	mu    sync.RWMutex
	nodes map[string]*node
}

// New returns an empty ledger.
func New(clk clock.PassiveClock) *Ledger { return &Ledger{clock: clk, nodes: map[string]*node{}} }

// MarkSynced says that from now on pods are seen in the order of their binds.
func (l *Ledger) MarkSynced() { l.synced.Store(true) }

func (l *Ledger) now() tick {
	for {
		last := l.last.Load()
		if next := max(last+1, l.clock.Now().UnixNano()); l.last.CompareAndSwap(last, next) {
			return tick(next)
		}
	}
}

// lock returns the node, locked.
func (l *Ledger) lock(name string) *node {
	l.mu.RLock()
	if n := l.nodes[name]; n != nil {
		defer l.mu.RUnlock()
		n.mu.Lock()
		return n
	}
	l.mu.RUnlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.nodes[name] == nil {
		l.nodes[name] = &node{
			blocked: NoReport, lastChange: l.now(), entries: map[types.UID]*entry{},
			shapes: map[string][]kubelet.Placement{}, refused: map[string]*kubelet.Demand{},
		}
	}
	n := l.nodes[name]
	n.mu.Lock()
	return n
}

// update changes a node, then lets go of the binds that waited for that.
func (l *Ledger) update(name string, change func(*node)) {
	n := l.lock(name)
	defer n.mu.Unlock()
	change(n)
	n.serve(l.now)
}

// SetReport stores a node's latest report.
func (l *Ledger) SetReport(name string, r *Report) {
	l.update(name, func(n *node) {
		if reflect.DeepEqual(n.report, r) {
			return
		}
		// Keeping the pointer is how the rest of the ledger sees an unchanged machine.
		if len(n.readings) > 0 && reflect.DeepEqual(n.readings[0].Machine, r.Machine) {
			r.Machine = n.readings[0].Machine
		} else {
			r.Machine = l.machines.share(r.Machine)
			clear(n.shapes)
			for _, e := range n.entries {
				e.footprints = nil
			}
		}
		n.report, n.blocked, n.received, n.unread = r, "", l.now(), true
		n.changed()
		if l.synced.Load() {
			n.refresh(l.now())
		}
	})
}

// ClearReport says that a node has no usable report. Aligned pods wait with the
// given reason; if that is empty, they need no report there.
func (l *Ledger) ClearReport(name, reason string) {
	l.update(name, func(n *node) {
		n.report, n.blocked = nil, reason
		n.changed()
	})
}

// Sweep applies what the passing of time alone changes. Call it every few seconds.
func (l *Ledger) Sweep() {
	l.each(func(n *node) {
		now := l.now()
		// An unchanged report may have come to describe other pods of the same total.
		byTotals := n.report != nil && n.report.Consumers == nil
		if quiet := now - n.lastChange; byTotals && quiet > settleTime && n.settledAt < n.lastChange {
			n.settledAt, n.unread, n.stale = now, true, true
			n.refresh(now)
		}
		// The node is most likely deleted, and no later report will let go of these.
		if n.report == nil && now-n.lastChange > memoryTime && len(n.selected((*entry).live)) == 0 {
			n.readings, n.firstReport, n.cached = nil, nil, nil
		}
		before := len(n.entries)
		if n.forget(now); len(n.entries) != before {
			n.cached = nil
		}
		n.serve(l.now)
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.nodes, func(_ string, n *node) bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.blocked == NoReport && len(n.entries)+len(n.refused)+n.checking == 0
	})
}

func (l *Ledger) each(visit func(*node)) {
	l.mu.RLock()
	all := slices.Collect(maps.Values(l.nodes))
	l.mu.RUnlock()
	for _, n := range all {
		func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			visit(n)
		}()
	}
}

// Nodes counts the nodes of which anything is remembered.
func (l *Ledger) Nodes() int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.nodes)
}

// Omits reports whether the node's report should show the pod, and on no reading does.
func (l *Ledger) Omits(pod *corev1.Pod) bool {
	n := l.lock(pod.Spec.NodeName)
	defer n.mu.Unlock()
	n.refresh(l.now())
	e := n.entries[uidOf(pod)]
	return e != nil && n.report != nil && n.shows(e) && !slices.ContainsFunc(n.readings, func(r reading) bool { return r.includes.Has(e) })
}

// Usage bounds what the node's kubelet holds. If that is unknown, why says so.
func (l *Ledger) Usage(name string) (m *kubelet.Machine, used kubelet.Usage, why string) {
	n := l.lock(name)
	defer n.mu.Unlock()
	if n.refresh(l.now()); n.report == nil {
		return nil, used, n.blocked
	}
	if len(n.readings) == 0 || n.readings[0].Machine != n.report.Machine {
		return n.report.Machine, n.report.Used, "as reported; the report does not match the node's pods yet"
	}
	for i, view := range n.views(Change{}, n.held) {
		if i > 0 {
			view = view.Hull(used)
		}
		used = view
	}
	return n.report.Machine, used, ""
}
