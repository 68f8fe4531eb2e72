package ledger

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// statusDelay is how long before we hear of it a pod may have finished.
const statusDelay = 2 * time.Second

// SetPod notes a pod that is bound, whoever scheduled it.
func (l *Ledger) SetPod(pod *corev1.Pod) {
	l.update(pod.Spec.NodeName, func(n *node) {
		now := l.now()
		p := n.pods[kubelet.UIDOf(pod)]
		// Someone else has bound a pod that we held, or a static pod has come back under its old UID.
		if p != nil && (p.bindHeld() || !p.live()) {
			n.drop(p)
			p = nil
		}
		isNew := p == nil
		if isNew {
			p = newPodRecord(pod, kubelet.DemandOf(pod), now)
			if !l.synced.Load() || pod.Status.StartTime != nil {
				// We did not see this bind happen, so it can have been at any time before now.
				p.boundAt = 0
				p.seenBoundAt = scheduledAt(pod)
			}
			n.pods[p.uid] = p
		}
		isFirstSight := !p.seenBound() || isNew
		changed := p.observe(pod, now)
		if isNew || changed {
			n.podChanged(p, now)
		}
		if isFirstSight {
			n.noteArrival(p, now)
		}
	})
}

// RemovePod notes that a bound pod has finished or is deleted. If the kubelet
// may have rejected it, the node takes no aligned pod until Resolve is called.
func (l *Ledger) RemovePod(pod *corev1.Pod) (maybeRejected bool) {
	l.update(pod.Spec.NodeName, func(n *node) {
		now := l.now()
		p := n.pods[kubelet.UIDOf(pod)]
		if p == nil || !p.live() {
			return
		}
		p.goneAt = now
		switch {
		case p.terminating():
			// We saw its deletion begin.
		case pod.DeletionTimestamp != nil:
			p.terminatingAt = now
		default:
			// Nobody deleted it, so it has succeeded or failed.
			p.terminatingAt = max(p.boundAt, now.add(-statusDelay))
			maybeRejected = !p.admitted() && p.demand != nil
		}
		if maybeRejected {
			n.pendingLookups++
			n.suspects.Insert(p.demand.Shape)
		}
		n.podChanged(p, now)
	})
	return maybeRejected
}

// Resolve ends the wait that RemovePod or MarkBindUnconfirmed began.
// If the kubelet did reject a pod, the node is paused for that pod's shape. If
// several pods vanished at the same time, it is paused for the shapes of all of them.
func (l *Ledger) Resolve(name string, rejected bool) {
	l.update(name, func(n *node) {
		n.pendingLookups--
		if rejected {
			n.pauseSuspects(l.now())
		}
		if n.pendingLookups == 0 {
			clear(n.suspects)
		}
	})
}
