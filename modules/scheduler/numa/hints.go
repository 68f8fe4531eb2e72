package numa

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// EventsToRegister names no CRD, as that would open a second informer. What
// changes a node's zones wakes pods through the waiting room.
func (*TopologyMatch) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add}},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete}, QueueingHintFn: afterOtherPodLeft},
		{
			Event:          fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.UpdatePodScaleDown | fwk.UpdatePodScaleUp | fwk.UpdatePodToleration},
			QueueingHintFn: afterOwnChange,
		},
	}, nil
}

// afterOtherPodLeft also hears of nominations and reservations that were given up.
func afterOtherPodLeft(_ klog.Logger, pod *corev1.Pod, old, _ any) (fwk.QueueingHint, error) {
	left, _, err := schedutil.As[*corev1.Pod](old, nil)
	if err != nil || left == nil {
		return fwk.Queue, err
	}
	return queueIf(kubelet.DemandOf(pod) != nil && kubelet.DemandOf(left) != nil), nil
}

// afterOwnChange covers a resize, which can make a pod fit by growing too.
func afterOwnChange(_ klog.Logger, pod *corev1.Pod, old, current any) (fwk.QueueingHint, error) {
	before, after, err := schedutil.As[*corev1.Pod](old, current)
	if err != nil {
		return fwk.Queue, err
	}
	return queueIf(after.UID == pod.UID && (len(before.Spec.Tolerations) != len(after.Spec.Tolerations) ||
		shapeOf(kubelet.DemandOf(before)) != shapeOf(kubelet.DemandOf(after)))), nil
}

func queueIf(worthIt bool) fwk.QueueingHint {
	if worthIt {
		return fwk.Queue
	}
	return fwk.QueueSkip
}
