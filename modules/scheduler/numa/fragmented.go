package numa

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// FragmentedPod is a waiting pod that some node has room for, but not in the right zones.
type FragmentedPod struct {
	Pod *corev1.Pod
	// Node is one such node. It passes all of the other filters, and would take the pod if it were empty.
	Node string
	// Since is when the pod was first tried.
	Since time.Time
}

// FragmentedPods goes by each pod's last attempt.
func (t *Tracker) FragmentedPods() (pods []FragmentedPod) {
	t.activator.each(func(p *pendingPod) {
		if p.fragmentedOn != "" {
			pods = append(pods, FragmentedPod{Pod: p.pod, Node: p.fragmentedOn, Since: p.firstTried})
		}
	})
	return pods
}

// Fragmented counts those pods.
func (t *Tracker) Fragmented() int { return len(t.FragmentedPods()) }
