package numa

import (
	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// SetPod notes any pod that has not finished.
func (t *Tracker) SetPod(pod *corev1.Pod) {
	if pod.Spec.NodeName != "" {
		t.Ledger.SetPod(pod)
		// Someone else may have bound it elsewhere.
		t.release(pod)
	}
}

// RemovePod notes that a pod has finished or is deleted. If suspect is true, the
// caller must find out whether it was rejected, and call Resolve.
func (t *Tracker) RemovePod(pod *corev1.Pod) (suspect bool) {
	// After a gap in the watch, the last that we saw of a pod may predate its bind.
	t.release(pod)
	return pod.Spec.NodeName != "" && t.Ledger.RemovePod(pod)
}

// release ends the pod's wait and its reservation, unless the ledger has seen that become a bind.
func (t *Tracker) release(pod *corev1.Pod) {
	t.waiting.leave(pod.UID)
	if node, reserved := t.reserved.LoadAndDelete(pod.UID); reserved {
		t.Unreserve(node.(string), pod.UID)
	}
}

// withdraw ends a reservation, and has the pod tried again. A bind whose answer was lost may
// have landed, and a watch that lags would not say so before the zone had gone to another pod.
func (t *Tracker) withdraw(pod *corev1.Pod, node string, queue fwk.PodActivator) {
	again := func() {
		t.reserved.Delete(pod.UID)
		t.Unreserve(node, pod.UID)
		t.waiting.retry(pod, queue)
	}
	if t.Locate == nil || !t.Doubt(node, pod.UID) {
		again()
		return
	}
	go func() {
		defer t.Resolve(node, false)
		if t.Locate(pod) != node {
			again()
		}
	}()
}
