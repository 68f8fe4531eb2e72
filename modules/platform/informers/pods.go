package informers

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

const (
	podsPerPage = 500
	// maxSharedLists bounds what is kept for sharing. A forgotten list is only not shared further.
	maxSharedLists = 4096
)

// PodTrimmer cuts a bound pod down to what the scheduler and the modules read of one.
// Such a pod must never be written back whole.
type PodTrimmer struct {
	// whole selects the pods that a module needs all of.
	whole []func(*corev1.Pod) bool

	mu    sync.Mutex
	lists map[string]corev1.ResourceList
}

// Trim leaves a pod that is not bound as it is.
func (t *PodTrimmer) Trim(pod *corev1.Pod) {
	if pod.Spec.NodeName == "" || slices.ContainsFunc(t.whole, func(needs func(*corev1.Pod) bool) bool { return needs(pod) }) {
		return
	}
	delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
	pod.Spec.EphemeralContainers = nil
	pod.Status.EphemeralContainerStatuses = nil
	// The other kinds of volume count against a node's limits, or may conflict. A copy frees the longer array.
	pod.Spec.Volumes = append([]corev1.Volume(nil), slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.EmptyDir != nil || v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.HostPath != nil
	})...)
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Ports: c.Ports, Resources: *t.shareBoth(&c.Resources), RestartPolicy: c.RestartPolicy}
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i, s := range statuses {
			statuses[i] = corev1.ContainerStatus{Name: s.Name, Resources: t.shareBoth(s.Resources), AllocatedResources: t.share(s.AllocatedResources)}
		}
	}
	pod.Status.Conditions = append([]corev1.PodCondition(nil), slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodInitialized || c.Type == corev1.ContainersReady || c.Type == corev1.PodReadyToStartContainers
	})...)
	pod.Status.Resources = t.shareBoth(pod.Status.Resources)
	pod.Status.AllocatedResources = t.share(pod.Status.AllocatedResources)
}

func (t *PodTrimmer) shareBoth(r *corev1.ResourceRequirements) *corev1.ResourceRequirements {
	if r == nil {
		return nil
	}
	return &corev1.ResourceRequirements{Limits: t.share(r.Limits), Requests: t.share(r.Requests), Claims: r.Claims}
}

// share returns one map for all equal lists. Each takes some 700 bytes, and a container has five.
func (t *PodTrimmer) share(list corev1.ResourceList) corev1.ResourceList {
	if len(list) == 0 {
		return list
	}
	key := make([]byte, 0, 128)
	for _, name := range slices.Sorted(maps.Keys(list)) {
		key = append(key, name...)
		key = append(key, 0)
		var exponent int32
		key, exponent = new(list[name]).AsCanonicalBytes(key)
		key = append(key, 0)
		key = binary.BigEndian.AppendUint32(key, uint32(exponent))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.lists[string(key)]; known != nil {
		return known
	}
	if t.lists == nil || len(t.lists) >= maxSharedLists {
		t.lists = map[string]corev1.ResourceList{}
	}
	t.lists[string(key)] = list
	return list
}

// paged trims each page as it comes. Where lists are not streamed, an informer
// would otherwise hold every pod whole before it trims the first.
func (t *PodTrimmer) paged(from toolscache.ListerWatcherWithContext) *toolscache.ListWatch {
	return &toolscache.ListWatch{
		WatchFuncWithContext: from.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			// The server ignores the limit for version 0, and the latest is as new as any asked for.
			opts.Limit = podsPerPage
			opts.ResourceVersion = ""
			opts.ResourceVersionMatch = ""
			page, err := from.ListWithContext(ctx, opts)
			// Told of this, the pager would ask for everything at once, and take our first page for that.
			if opts.Continue != "" && apierrors.IsResourceExpired(err) {
				return nil, errors.New("the list of pods expired before its end, and has to start over")
			}
			if list, ok := page.(*corev1.PodList); ok && err == nil {
				for i := range list.Items {
					list.Items[i].ManagedFields = nil
					t.Trim(&list.Items[i])
				}
			}
			return page, err
		},
	}
}
