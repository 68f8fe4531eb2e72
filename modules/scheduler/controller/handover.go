package controller

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/informers"
)

const podsPerPage = 2000

// newer returns the later of two resource versions. The empty string is the earliest.
func newer(a, b string) string {
	order, err := resourceversion.CompareResourceVersion(a, b)
	if a == "" || (err == nil && order < 0) {
		return b
	}
	return a
}

// noteVersion is called from one goroutine, that of the pod handler.
func (h *eventHandlers) noteVersion(pod *corev1.Pod) {
	h.newestPod.Store(new(newer(*h.newestPod.Load(), pod.ResourceVersion)))
}

// catchUp waits until the tracker has seen every pod that the previous leader bound.
func (h *eventHandlers) catchUp(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		target, err := h.newestOfOurPods(ctx)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot list pods; trying again")
			return false, nil
		}
		stillBehind := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 10*time.Second, true, func(context.Context) (bool, error) {
			seen := *h.newestPod.Load()
			return newer(seen, target) == seen, nil
		})
		return stillBehind == nil, nil
	})
}

// newestOfOurPods asks the API server for the highest resource version of a pod that names one of our profiles.
func (h *eventHandlers) newestOfOurPods(ctx context.Context) (string, error) {
	newest := ""
	for profile := range h.profiles.Scoring {
		selector := fields.AndSelectors(informers.UnfinishedPods(), fields.OneTermEqualSelector("spec.schedulerName", profile))
		options := &client.ListOptions{FieldSelector: selector, Limit: podsPerPage}
		for {
			page := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
			if err := h.live.List(ctx, page, options); err != nil {
				return "", err
			}
			for i := range page.Items {
				newest = newer(newest, page.Items[i].ResourceVersion)
			}
			if page.Continue == "" {
				break
			}
			options.Continue = page.Continue
		}
	}
	return newest, nil
}
