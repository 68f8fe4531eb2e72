package drain

import (
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// BeingPreempted goes by the condition that a scheduler puts on its victim before it deletes the victim.
func BeingPreempted(pod *corev1.Pod) bool {
	_, condition := podutil.GetPodCondition(&pod.Status, corev1.DisruptionTarget)
	if condition == nil {
		return false
	}
	return condition.Status == corev1.ConditionTrue && condition.Reason == corev1.PodReasonPreemptionByScheduler
}

// MayPreempt is false for a server that got its place while the preemptor was already waiting. The server's
// replacement would get that place again, as when two schedulers share the node, and be restarted without end.
func MayPreempt(preemptor, victim *corev1.Pod) bool {
	higherPriority := corev1helpers.PodPriority(preemptor) > corev1helpers.PodPriority(victim)
	return higherPriority && !preemptor.CreationTimestamp.Before(&victim.CreationTimestamp)
}

// WaitsForNominatedNode reports whether a pod is unscheduled and nominated for a node. The nomination may move
// between victims while one of them drains, but the scheduler clears it when no victim would help.
func WaitsForNominatedNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && pod.Status.NominatedNodeName != ""
}

// PreemptorID is the value of server.PreemptorAnnotation that names a pod.
func PreemptorID(pod *corev1.Pod) string {
	return pod.Namespace + "/" + pod.Name + "/" + string(pod.UID)
}
