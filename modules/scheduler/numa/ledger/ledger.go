package ledger

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// ErrNoReport is why an aligned pod waits for a node of which nothing is known.
var ErrNoReport = errors.New(
	"the node has no topology report; set the chart's reporter.enabled, or select it with numa.unconstrainedNodes")

var errOnlyAsReported = errors.New("as reported; the report does not match the node's pods yet")

// Ledger is safe for concurrent use.
//
// A panic while the ledger is being changed ends the process. Fit, Usage and the other methods that
// only ask may panic like any function, and then leave the ledger as it was, with no lock held.
type Ledger struct {
	clock clock.PassiveClock
	// latest is the last timestamp that was handed out.
	latest   atomic.Int64
	synced   atomic.Bool
	machines machinePool
	shapes   shapeTable
	// assumesQuiet is set by AssumeQuietNodes.
	assumesQuiet bool

	// mu guards the map. It is taken before a node's own lock.
	mu    sync.RWMutex
	nodes map[string]*node
}

// New returns an empty ledger.
func New(clk clock.PassiveClock) *Ledger { return &Ledger{clock: clk, nodes: map[string]*node{}} }

// MarkSynced says that the first list is over, so that from now on pods are seen in the order of their binds.
func (l *Ledger) MarkSynced() { l.synced.Store(true) }

// now is later than every timestamp before it, even if the clock has not moved.
func (l *Ledger) now() timestamp {
	for {
		latest := l.latest.Load()
		next := max(latest+1, l.clock.Now().UnixNano())
		if l.latest.CompareAndSwap(latest, next) {
			return timestamp(next)
		}
	}
}

// lockNode returns the node, locked, and adds it if it is new. It takes the node's
// lock before it lets go of the map's, so that Sweep cannot delete the node in between.
func (l *Ledger) lockNode(name string) *node {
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
		l.nodes[name] = newNode(&l.machines, l.now())
		l.nodes[name].assumedQuiet = l.assumesQuiet
	}
	n := l.nodes[name]
	n.mu.Lock()
	return n
}

// update changes a node, and then releases the held binds that the change has made safe.
func (l *Ledger) update(name string, change func(*node)) {
	n := l.lockNode(name)
	defer n.mu.Unlock()
	defer ExitOnPanic()
	change(n)
	n.releaseHeldBinds(l.now)
}

func (l *Ledger) eachNode(visit func(*node)) {
	l.mu.RLock()
	all := slices.AppendSeq(make([]*node, 0, len(l.nodes)), maps.Values(l.nodes))
	l.mu.RUnlock()
	for _, n := range all {
		func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			visit(n)
		}()
	}
}

// SetReport stores a node's latest report. The ledger keeps r, and may change it.
func (l *Ledger) SetReport(name string, r *Report) {
	l.update(name, func(n *node) {
		if reflect.DeepEqual(n.report, r) {
			return
		}
		// The rest of the ledger compares machines by their address.
		if len(n.interpretations) > 0 && reflect.DeepEqual(n.interpretations[0].Machine, r.Machine) {
			r.Machine = n.interpretations[0].Machine
		} else {
			r.Machine = l.machines.intern(r.Machine)
			n.forgetPlacements()
		}
		n.report = r
		n.noReport = nil
		n.receivedAt = l.now()
		n.mayReinterpret = true
		n.invalidate()
		if l.synced.Load() {
			n.refresh(l.now())
		}
	})
}

// ClearReport says that a node has no usable report. Aligned pods wait, with the given reason.
func (l *Ledger) ClearReport(name string, reason error) {
	l.update(name, func(n *node) {
		n.report = nil
		n.noReport = reason
		n.invalidate()
	})
}

// MarkUnconstrained says that a node has no report, and takes aligned pods without one.
func (l *Ledger) MarkUnconstrained(name string) { l.ClearReport(name, nil) }

// Sweep applies the changes that come from the passing of time alone. Call it every few seconds.
func (l *Ledger) Sweep() {
	l.eachNode(func(n *node) {
		defer ExitOnPanic()
		n.sweep(l.now())
		n.releaseHeldBinds(l.now)
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.nodes, func(_ string, n *node) bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return errors.Is(n.noReport, ErrNoReport) && len(n.pods) == 0 && n.refused.isEmpty() && n.pendingLookups == 0
	})
}

func (n *node) sweep(now timestamp) {
	// Once the node is quiet, look at the report again. Although it has not
	// changed, it may have come to describe other pods with the same totals.
	listsNoConsumers := n.report != nil && n.report.Consumers == nil
	if listsNoConsumers && n.settled(now) && n.settledAt < n.lastChangeAt {
		n.settledAt = now
		n.mayReinterpret = true
		n.dirty = true
		n.refresh(now)
	}
	if n.report != nil && n.report.exact() && n.settled(now) && n.settledAt < n.lastChangeAt {
		n.settledAt = now
		// A rehearsal may have had to wait for this.
		n.refused.allUnder = nil
	}
	passedOver := n.report != nil && (!n.interpreted() || n.interpretations[0].Report != n.report)
	if passedOver && n.fingerprintsNeverMatch(now) {
		n.dirty = true
		n.refresh(now)
	}
	// Such a node has most likely been deleted, so no report will come to replace these.
	if n.report == nil && now.since(n.lastChangeAt) > retentionTime && !n.anyPod((*podRecord).live) {
		n.interpretations = nil
		n.firstMatched = nil
		n.cachedForecast = nil
	}
	maps.DeleteFunc(n.backoffs, func(_ string, b rejectionBackoff) bool { return b.forgotten(now) })
	if !n.anyPod(func(p *podRecord) bool { return !p.live() }) {
		// Most nodes have nothing to prune.
		return
	}
	before := len(n.pods)
	n.prune(now)
	if len(n.pods) != before {
		n.cachedForecast = nil
	}
}

// Nodes counts the nodes of which anything is remembered.
func (l *Ledger) Nodes() int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.nodes)
}

// MissingFromReport reports whether the node's report should show a bound pod, and certainly does not.
func (l *Ledger) MissingFromReport(pod *corev1.Pod) bool {
	n := l.lockNode(pod.Spec.NodeName)
	defer n.mu.Unlock()
	n.refresh(l.now())
	p := n.pods[kubelet.UIDOf(pod)]
	if p == nil || n.report == nil || !n.visibleInReports(p) {
		return false
	}
	return !slices.ContainsFunc(n.interpretations, func(in interpretation) bool { return in.includes.Has(p) })
}

// Machine is nil if the node has no usable report.
func (l *Ledger) Machine(name string) *kubelet.Machine {
	n := l.lockNode(name)
	defer n.mu.Unlock()
	if n.report == nil {
		return nil
	}
	return n.report.Machine
}

// SharedPool is the node's pool once its reserved pods and the gang are admitted, and the removed
// pods have gone. It is nil if the node has none, or if its report has not been matched to its pods.
func (l *Ledger) SharedPool(name string, removed []*corev1.Pod, gang []*kubelet.Demand) *kubelet.SharedPool {
	n := l.lockNode(name)
	defer n.mu.Unlock()
	n.refresh(l.now())
	if n.report == nil || !n.report.Machine.Dynamic || !n.interpreted() {
		return nil
	}
	return n.report.Machine.SharedPoolOf(n.outlook(scenario{removed: removed, held: n.held, gang: gang}).usages)
}
