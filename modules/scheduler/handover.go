package scheduler

import (
	"context"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform"
)

func versionOf(obj metav1.Object) uint64 {
	version, _ := strconv.ParseUint(obj.GetResourceVersion(), 10, 64)
	return version
}

func (f *feed) saw(pod *corev1.Pod) { f.newest.Store(max(f.newest.Load(), versionOf(pod))) }

// catchUp waits until the tracker has seen the binds of the previous leader.
func (f *feed) catchUp(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		newest, err := f.newestOfOurs(ctx)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot list pods; trying again")
			return false, nil
		}
		behind := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 10*time.Second, true, func(context.Context) (bool, error) {
			return f.newest.Load() >= newest, nil
		})
		return behind == nil, nil
	})
}

// newestOfOurs is the highest resource version of a pod that asks for one of our profiles.
func (f *feed) newestOfOurs(ctx context.Context) (newest uint64, _ error) {
	for profile := range f.profiles.scoring {
		ours := client.MatchingFieldsSelector{Selector: fields.AndSelectors(platform.UnfinishedPods(), fields.OneTermEqualSelector("spec.schedulerName", profile))}
		for next, more := "", true; more; more = next != "" {
			page := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
			if err := f.mgr.GetAPIReader().List(ctx, page, ours, client.Limit(2000), client.Continue(next)); err != nil {
				return 0, err
			}
			for i := range page.Items {
				newest = max(newest, versionOf(&page.Items[i]))
			}
			next = page.Continue
		}
	}
	return newest, nil
}
