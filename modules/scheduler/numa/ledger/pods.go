package ledger

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// SetPod notes a pod that is bound, whoever scheduled it.
func (l *Ledger) SetPod(pod *corev1.Pod) {
	l.update(pod.Spec.NodeName, func(n *node) {
		now, e := l.now(), n.entries[uidOf(pod)]
		if e != nil && (e.turn != nil || !e.live()) {
			n.drop(e)
			e = nil
		}
		if e == nil {
			e = newEntry(pod, kubelet.DemandOf(pod), now)
			if !l.synced.Load() || pod.Status.StartTime != nil {
				e.bound, e.arrived = 0, scheduledAt(pod)
			}
			n.entries[e.uid] = e
		} else if !e.observe(pod, now) {
			return
		}
		e.observe(pod, now)
		n.note(e, now)
	})
}

func (n *node) note(e *entry, now tick) {
	if n.stale = true; e.demand != nil {
		if n.lastChange, n.cached = now, nil; e.leaving != never {
			n.restlessUntil = now + calmTime
		}
	} else if n.report != nil && n.report.Consumers != nil {
		n.cached = nil
	}
}

// RemovePod notes that a bound pod has finished or is deleted. If that may have
// been a rejection, the node takes no aligned pod until Resolve is called.
func (l *Ledger) RemovePod(pod *corev1.Pod) (suspect bool) {
	l.update(pod.Spec.NodeName, func(n *node) {
		now, e := l.now(), n.entries[uidOf(pod)]
		if e == nil || !e.live() {
			return
		}
		e.gone = now
		if e.leaving == never && pod.DeletionTimestamp != nil {
			e.leaving = now
		} else if e.leaving == never {
			e.leaving = max(e.bound, now-statusDelay)
			if suspect = e.admitted == never && e.demand != nil; suspect {
				n.checking++
			}
		}
		n.note(e, now)
	})
	return suspect
}

// Resolve ends the doubt that RemovePod or Doubt raised.
func (l *Ledger) Resolve(name string, rejected bool) {
	l.update(name, func(n *node) {
		n.checking--
		if !rejected {
			return
		}
		now := l.now()
		if now-n.rejected > 2*maxPause {
			n.pause = 0
		}
		n.rejected, n.pause = now, min(max(2*n.pause, firstPause), maxPause)
	})
}
