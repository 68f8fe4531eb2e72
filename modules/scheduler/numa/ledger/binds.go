package ledger

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// A verdict says that a pod fits if the kubelet admits it after the pods in flight. But the kubelet
// may admit it before them. If that could get any pod rejected, the ledger holds the pod's bind
// until the earlier pods have been admitted.

// maxHeld is how many held binds keep further pods off a node.
const maxHeld = 16

var (
	errNoLongerFits = errors.New("the pod no longer fits the node")
	errWithdrawn    = errors.New("the reservation was withdrawn")
)

// Reserve charges a pod to a node, if it still fits. If the bind has to wait for earlier
// pods, gate is not nil. It then yields nil when the bind may go, or an error if it never may.
func (l *Ledger) Reserve(name string, pod *corev1.Pod, demand *kubelet.Demand) (v *Verdict, gate <-chan error) {
	l.update(name, func(n *node) {
		if earlier := n.pods[pod.UID]; earlier != nil && !earlier.seenBound() {
			n.drop(earlier)
		}
		p := newPodRecord(pod, demand, l.now())
		p.reservedAt = l.now()
		p.nominated = pod.Status.NominatedNodeName == name
		v = n.verdictToBind(p, scenario{held: n.held, reserving: true}, n.churnUntil(), l.now())
		if !v.Fits() {
			n.refused.add(l.shapes.number(demand), nil)
			n.refused.allUnder = nil
			return
		}
		if n.pods[pod.UID] != nil {
			// The pod is bound here already, and so is charged.
			return
		}
		n.pods[p.uid] = p
		if n.report != nil && n.aligns(p) {
			p.bindGate = make(chan error, 1)
			// Held binds go in order, so this one cannot go before any of them.
			released := len(n.held) == 0 && n.tryRelease(p, l.now())
			if !released {
				n.held = append(n.held, p)
				gate = p.bindGate
			}
		}
		n.podChanged(p, l.now())
	})
	return v, gate
}

// verdictToBind looks for churn again, as pods may have begun to leave since the node was chosen.
// A pod that has preempted has caused the departures itself, and must not wait because of them.
func (n *node) verdictToBind(p *podRecord, s scenario, churnUntil, now timestamp) *Verdict {
	v := n.verdict(p.demand, s, nil, now)
	if v.Fits() && !p.nominated && now < churnUntil && n.departureEndangers(p.demand, s, v) {
		return blocked(errChurn)
	}
	return v
}

// WouldHold reports whether Reserve would hold the bind of a pod that fits the node.
func (l *Ledger) WouldHold(name string, demand *kubelet.Demand) bool {
	n := l.lockNode(name)
	defer n.mu.Unlock()
	n.refresh(l.now())
	if n.report == nil || !n.report.Machine.Aligns(demand) || !n.interpreted() {
		return false
	}
	if len(n.held) > 0 {
		return true
	}
	// No real pod has an empty UID.
	trial := newPodRecord(&corev1.Pod{}, demand, l.now())
	trial.bindGate = make(chan error)
	n.pods[trial.uid] = trial
	defer delete(n.pods, trial.uid)
	return !n.tryRelease(trial, l.now())
}

// Unreserve withdraws a reservation, unless its bind has gone through after all.
func (l *Ledger) Unreserve(name string, uid types.UID) {
	l.update(name, func(n *node) {
		if p := n.pods[uid]; p != nil && !p.seenBound() {
			n.drop(p)
		}
	})
}

// MarkBindUnconfirmed is for a reserved pod whose bind may have reached the API server.
// If it returns true, the node takes no aligned pod until Resolve is called.
func (l *Ledger) MarkBindUnconfirmed(name string, uid types.UID) (mustResolve bool) {
	l.update(name, func(n *node) {
		p := n.pods[uid]
		if p == nil || p.seenBound() {
			return
		}
		n.pendingLookups++
		mustResolve = true
	})
	return mustResolve
}

// tryRelease takes a held pod that fits if it is admitted last, and releases it if it can do no harm
// when admitted earlier. It tentatively marks the pod as released, replays the node, and undoes
// the mark if some order now rejects a pod. It leaves closing the gate to the caller.
func (n *node) tryRelease(p *podRecord, now timestamp) (released bool) {
	// Among pods of one shape, the order makes no difference.
	orderMatters := n.anyPod(func(other *podRecord) bool {
		return other.inFlight() && n.aligns(other) && other.demand.Shape != p.demand.Shape
	})
	// This must come first, while the pod is still held and so is left out of the replay.
	forecastWithoutPod := n.forecast()

	gate := p.bindGate
	p.bindGate = nil
	p.boundAt = now
	knownSafe := forecastWithoutPod.safeShape == p.demand.Shape
	if orderMatters && !knownSafe && !n.addsNoRejection(forecastWithoutPod) {
		p.bindGate = gate
		return false
	}
	forecastWithoutPod.safeShape = p.demand.Shape
	return true
}

// addsNoRejection replays the node as it is now, and reports whether every admission that can fail
// could also fail in the earlier forecast. Those are other schedulers' pods, which we cannot save.
func (n *node) addsNoRejection(earlier *forecast) bool {
	// A departure can draw this pod into the zone that an earlier one needs. With an inexact report, nearly every bind would be held for that.
	results := n.replayAll(replayOptions{effort: bindEffortLimit, anyMayLeave: n.report.exact()})
	for _, result := range results {
		if result.approximate {
			return false
		}
		for rejected := range result.mayFail {
			// Under an exact report, such a pod may be our own, which a rehearsal has found to be safe.
			if !earlier.mayFail(rejected) || n.report.exact() {
				return false
			}
		}
	}
	return n.survivesRestartAfter(results)
}

// survivesRestartAfter reports whether, in every order of the replays, each pod keeps the room that a restart of the kubelet needs.
func (n *node) survivesRestartAfter(results []replayResult) bool {
	anyNeedsRoom := slices.ContainsFunc(results, func(result replayResult) bool {
		return slices.ContainsFunc(result.pods, func(pod *timelinePod) bool { return pod.anyPlace.Regrant.NeedsRoom() })
	})
	if !anyNeedsRoom {
		return true
	}
	o := n.outlookAfter(results, scenario{})
	for _, used := range o.usages {
		for _, regrant := range o.regrants {
			if !n.report.Machine.SurvivesRestart(regrant, used, n.report.exact()) {
				return false
			}
		}
	}
	return true
}

// releaseHeldBinds lets held binds go, in order, for as long as that is safe.
func (n *node) releaseHeldBinds(now func() timestamp) {
	if n.cachedForecast != nil && n.cachedForecast == n.heldUnder {
		// Nothing has changed since the last try.
		return
	}
	for len(n.held) > 0 {
		p := n.held[0]
		gate := p.bindGate
		// The first held pod has no held pod ahead of it.
		verdict := n.verdictToBind(p, scenario{}, n.churnUntilSince(p.reservedAt), now())
		switch {
		case !verdict.Fits():
			delete(n.pods, p.uid)
			gate <- errNoLongerFits
		case n.report == nil || !n.aligns(p):
			p.bindGate = nil
			p.boundAt = now()
			close(gate)
		default:
			released := n.tryRelease(p, now())
			if !released {
				n.heldUnder = n.cachedForecast
				return
			}
			close(gate)
		}
		n.held = n.held[1:]
		n.invalidate()
	}
}

// drop removes a pod as if it had never been on the node.
func (n *node) drop(p *podRecord) {
	if p.bindHeld() {
		p.bindGate <- errWithdrawn
		n.held = slices.DeleteFunc(slices.Clone(n.held), func(other *podRecord) bool { return other == p })
	}
	delete(n.pods, p.uid)
	for _, in := range n.interpretations {
		in.includes.Delete(p)
	}
	n.invalidate()
}
