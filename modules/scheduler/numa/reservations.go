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

// withdraw ends a reservation whose bind has failed, and has the pod tried again.
//
// A bind whose answer was lost may have been stored all the same. If the watch lags, we would hear of that
// only after giving the zone to another pod. So the reservation stays until the API server has been asked.
func (t *Tracker) withdraw(pod *corev1.Pod, node string, queue fwk.PodActivator) {
	unreserve := func() {
		t.reservedNodes.Delete(pod.UID)
		t.Unreserve(node, pod.UID)
		t.activator.retryOnce(pod, queue)
	}
	if t.Locate == nil {
		unreserve()
		return
	}
	mustResolve := t.MarkBindUnconfirmed(node, pod.UID)
	if !mustResolve {
		unreserve()
		return
	}
	go func() {
		if t.Locate(pod) != node {
			unreserve()
		}
		t.Resolve(node, false)
	}()
}
