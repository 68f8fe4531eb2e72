package numa

import (
	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// SetPod notes any pod that has not finished.
func (t *Tracker) SetPod(pod *corev1.Pod) {
	if pod.Spec.NodeName == "" {
		return
	}
	// The kubelet sets the grace period to 0 once it has stopped a pod. Only a finalizer keeps the pod after that.
	if grace := pod.DeletionGracePeriodSeconds; pod.DeletionTimestamp != nil && grace != nil && *grace == 0 {
		t.RemovePod(pod)
		return
	}
	t.addIfReclaimed(pod)
	t.Ledger.SetPod(pod)
	// Someone else may have bound the pod to another node than we reserved.
	t.forgetAttempt(pod)
}

// RemovePod notes that a pod has finished or is deleted. If maybeRejected is true,
// the caller must find out whether the kubelet rejected the pod, and call Resolve.
func (t *Tracker) RemovePod(pod *corev1.Pod) (maybeRejected bool) {
	// After a gap in the watch, the last that we saw of a pod may be from before its bind.
	t.forgetAttempt(pod)
	if pod.Spec.NodeName == "" {
		return false
	}
	t.removeIfReclaimed(pod)
	maybeRejected = t.Ledger.RemovePod(pod)
	t.wakePoolWaiters(pod.Spec.NodeName)
	return maybeRejected
}

// forgetAttempt ends the pod's wait, and its reservation unless the ledger has seen that become a bind.
// So it is safe to call after a successful bind: Unreserve then does nothing to the ledger.
func (t *Tracker) forgetAttempt(pod *corev1.Pod) {
	t.activator.remove(pod.UID)
	node, reserved := t.reservedNodes.LoadAndDelete(pod.UID)
	if reserved {
		t.Unreserve(node.(string), pod.UID)
	}
}

// withdraw ends the reservation of a pod that is not bound after all, and has the pod tried again.
func (t *Tracker) withdraw(pod *corev1.Pod, node string, queue fwk.PodActivator) {
	t.reservedNodes.Delete(pod.UID)
	t.Unreserve(node, pod.UID)
	t.activator.retryOnce(pod, queue)
}

// SettleBind is for a bind that has returned an error. It calls wasStored, and returns the answer.
// Until then, the zones that a later pod would get are unknown, so the node takes no aligned pod.
func (t *Tracker) SettleBind(pod *corev1.Pod, node string, wasStored func() bool) bool {
	if t.MarkBindUnconfirmed(node, pod.UID) {
		defer t.Resolve(node, false)
	}
	stored := wasStored()
	if !stored {
		t.Unreserve(node, pod.UID)
	}
	return stored
}
