package kubescheduler

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestALateConditionIsWrittenOnlyToAPodThatStillWaits(t *testing.T) {
	refused := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "no room"}
	for name, tc := range map[string]struct {
		meanwhile       func(*corev1.Pod)
		failures, wants int
	}{
		"it waits":             {meanwhile: func(*corev1.Pod) {}, wants: 1},
		"two writes fail":      {meanwhile: func(*corev1.Pod) {}, failures: 2, wants: 3},
		"every write fails":    {meanwhile: func(*corev1.Pod) {}, failures: 100, wants: conditionTries + 1},
		"it has been bound":    {meanwhile: func(pod *corev1.Pod) { pod.Spec.NodeName = "node" }},
		"it has been replaced": {meanwhile: func(pod *corev1.Pod) { pod.UID = "other" }},
		"it says so already":   {meanwhile: func(pod *corev1.Pod) { pod.Status.Conditions = []corev1.PodCondition{refused} }},
		"it has been deleted":  {meanwhile: func(pod *corev1.Pod) { pod.Name = "other" }},
	} {
		synctest.Test(t, func(t *testing.T) {
			pod := shapes.Pod("pod", "1")
			pod.ResourceVersion = "7"
			cached := pod.DeepCopy()
			tc.meanwhile(cached)
			cache := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil)
			if err := cache.Add(cached); err != nil {
				t.Fatal(err)
			}
			kube := &fake.Clientset{}
			kube.AddReactor("patch", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
				patch := string(action.(clienttesting.PatchAction).GetPatch())
				if !strings.Contains(patch, `"resourceVersion":"7"`) || !strings.Contains(patch, refused.Message) {
					t.Errorf("%s: the patch is %s", name, patch)
				}
				if tc.failures > 0 {
					tc.failures--
					return true, nil, errors.New("outage")
				}
				return true, pod, nil
			})

			writer := newConditionWriter(t.Context(), kube, corelisters.NewPodLister(cache))
			if _, err := (laterPatch{writer: writer}).PatchPodStatus(pod, []*corev1.PodCondition{&refused}, nil); err != nil {
				t.Fatal(err)
			}
			// The bubble's clock jumps over this.
			time.Sleep(time.Hour)
			if got := len(kube.Actions()); got != tc.wants || len(writer.wanted) > 0 {
				t.Errorf("%s: %d writes, want %d, and %d conditions are still kept", name, got, tc.wants, len(writer.wanted))
			}
		})
	}
}
