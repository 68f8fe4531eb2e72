package controller

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	bindLookupPause = time.Second
	// maxBindLookups spares an API server that is failing a whole burst of binds.
	maxBindLookups = 16
)

// wasBound reports whether a bind that has returned an error was stored all the same.
func (h *eventHandlers) wasBound(ctx context.Context, pod *corev1.Pod, node string) bool {
	return h.tracker.SettleBind(pod, node, func() bool { return h.findBoundNode(ctx, pod) == node })
}

// findBoundNode returns the node of a pod whose bind got no answer, or "" if it is not bound.
// It waits before it asks, as the API server may still be storing a bind whose connection broke.
func (h *eventHandlers) findBoundNode(ctx context.Context, pod *corev1.Pod) (node string) {
	select {
	case <-time.After(bindLookupPause):
	case <-ctx.Done():
		return ""
	}
	if h.bindLookups.Acquire(ctx, 1) != nil {
		return ""
	}
	defer h.bindLookups.Release(1)
	_ = wait.PollUntilContextCancel(ctx, bindLookupPause, true, func(ctx context.Context) (bool, error) {
		var now corev1.Pod
		err := h.live.Get(ctx, client.ObjectKeyFromObject(pod), &now)
		if now.UID == pod.UID && !podutil.IsPodTerminal(&now) {
			node = now.Spec.NodeName
		}
		return client.IgnoreNotFound(err) == nil, nil
	})
	return node
}

func rejectionReasons() []string {
	return []string{"TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError"}
}

// checkKubeletRejection reads a pod that vanished before it started. The cache hides failed
// pods, so a rejection looks like a deletion.
func (h *eventHandlers) checkKubeletRejection(ctx context.Context, last *corev1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// Another scheduler's mistake says nothing about our picture of the node.
	ours := h.profiles.Has(last.Spec.SchedulerName)
	var pod corev1.Pod
	known := h.live.Get(ctx, client.ObjectKeyFromObject(last), &pod) == nil && pod.UID == last.UID
	// Some owners replace a failed pod at once. The pause keeps that loop slow.
	if !known && ours {
		<-ctx.Done()
	}
	rejected := known && slices.Contains(rejectionReasons(), pod.Status.Reason)
	if rejected {
		// A report from before the rejection must not pass for a newer one, which would shorten the back-off.
		h.reports.passOn(pod.Spec.NodeName)
		h.rejections.WithLabelValues(pod.Spec.SchedulerName, pod.Status.Reason).Inc()
		h.tracker.LearnFromRejection(pod.Spec.NodeName, pod.Status.Reason)
		klog.FromContext(ctx).Info("The kubelet rejected a pod", "pod", klog.KObj(&pod), "node", pod.Spec.NodeName, "reason", pod.Status.Reason)
	}
	h.tracker.Resolve(last.Spec.NodeName, rejected && ours)
}
