package numa

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/platform/panics"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// EventsToRegister names no CRD, because kube-scheduler would open a second informer
// for it. When a report changes, the activator wakes the pods instead.
func (*TopologyMatch) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	const ownChanges = fwk.UpdatePodScaleDown | fwk.UpdatePodScaleUp | fwk.UpdatePodToleration
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add}},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete}, QueueingHintFn: afterOtherPodLeft},
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: ownChanges}, QueueingHintFn: afterOwnChange},
	}, nil
}

// afterOtherPodLeft is also called when a nomination or a reservation is given up.
func afterOtherPodLeft(_ klog.Logger, pod *corev1.Pod, old, _ any) (_ fwk.QueueingHint, err error) {
	// After an error, kube-scheduler queues the pod.
	defer panics.Recover(context.Background(), func(cause error) { err = cause })
	left, _ := old.(*corev1.Pod)
	if left == nil {
		return fwk.Queue, nil
	}
	bothAligned := kubelet.DemandOf(pod) != nil && kubelet.DemandOf(left) != nil
	return queueIf(bothAligned || LoadOf(pod).competesWith(LoadOf(left))), nil
}

// afterOwnChange queues a pod for any resize, because growing can make a pod fit too.
func afterOwnChange(_ klog.Logger, pod *corev1.Pod, old, current any) (_ fwk.QueueingHint, err error) {
	defer panics.Recover(context.Background(), func(cause error) { err = cause })
	before, _ := old.(*corev1.Pod)
	after, _ := current.(*corev1.Pod)
	if before == nil || after == nil {
		return fwk.Queue, nil
	}
	if after.UID != pod.UID {
		return fwk.QueueSkip, nil
	}
	// Tolerations can only be added.
	toleratesMore := len(before.Spec.Tolerations) != len(after.Spec.Tolerations)
	loadChanged := LoadOf(before) != LoadOf(after)
	return queueIf(toleratesMore || loadChanged || shapeOf(kubelet.DemandOf(before)) != shapeOf(kubelet.DemandOf(after))), nil
}

func queueIf(mayFitNow bool) fwk.QueueingHint {
	if mayFitNow {
		return fwk.Queue
	}
	return fwk.QueueSkip
}
