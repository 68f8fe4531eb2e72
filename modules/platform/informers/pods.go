package informers

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

const podsPerPage = 500

// PodTrimmer cuts pods down to what the scheduler and the modules read, and lets them share what they have in common.
// Such a pod must never be changed, or written back whole.
type PodTrimmer struct {
	// whole selects the pods that a module needs all of.
	whole []func(*corev1.Pod) bool

	parts sharedParts
}

// Trim takes less from a pod that is not bound, as plugins read more of that. It can be called twice on one pod.
func (t *PodTrimmer) Trim(pod *corev1.Pod) {
	if slices.ContainsFunc(t.whole, func(needs func(*corev1.Pod) bool) bool { return needs(pod) }) {
		return
	}
	cut(pod)
	t.parts.share(pod)
}

// cut replaces each slice that it changes.
func cut(pod *corev1.Pod) {
	// Even a deletion of nothing is a write, and the map may be shared by now.
	if metav1.HasAnnotation(pod.ObjectMeta, corev1.LastAppliedConfigAnnotation) {
		delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	pod.Spec.Volumes = without(pod.Spec.Volumes, IsLocalVolume)
	pod.Status.Conditions = without(pod.Status.Conditions, func(c *corev1.PodCondition) bool {
		return c.Type == corev1.PodInitialized || c.Type == corev1.ContainersReady || c.Type == corev1.PodReadyToStartContainers
	})
	if pod.Spec.NodeName == "" {
		pod.Spec.InitContainers = each(pod.Spec.InitContainers, pendingContainer)
		pod.Spec.Containers = each(pod.Spec.Containers, pendingContainer)
		return
	}
	pod.Spec.EphemeralContainers = nil
	pod.Status.EphemeralContainerStatuses = nil
	pod.Spec.InitContainers = each(pod.Spec.InitContainers, boundContainer)
	pod.Spec.Containers = each(pod.Spec.Containers, boundContainer)
	pod.Status.InitContainerStatuses = each(pod.Status.InitContainerStatuses, boundStatus)
	pod.Status.ContainerStatuses = each(pod.Status.ContainerStatuses, boundStatus)
}

// IsLocalVolume is true for a volume that any node can give a pod. The other kinds count against a node's limits, or may conflict.
func IsLocalVolume(v *corev1.Volume) bool {
	return v.EmptyDir != nil || v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.HostPath != nil
}

func pendingContainer(c corev1.Container) corev1.Container {
	c.Command = nil
	c.Args = nil
	c.Env = nil
	c.EnvFrom = nil
	// A mount with options needs a node that declares that feature. Its name does not matter, and may differ between replicas.
	c.VolumeMounts = without(c.VolumeMounts, func(m *corev1.VolumeMount) bool { return len(m.BindMountOptions) == 0 })
	for i := range c.VolumeMounts {
		c.VolumeMounts[i].Name = ""
	}
	return c
}

func boundContainer(c corev1.Container) corev1.Container {
	return corev1.Container{Name: c.Name, Ports: c.Ports, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
}

func boundStatus(s corev1.ContainerStatus) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources}
}

func each[T any](items []T, change func(T) T) []T {
	changed := slices.Clone(items)
	for i, item := range changed {
		changed[i] = change(item)
	}
	return changed
}

// without returns a new slice, which frees the longer array.
func without[T any](items []T, drop func(*T) bool) (kept []T) {
	for i := range items {
		if !drop(&items[i]) {
			kept = append(kept, items[i])
		}
	}
	return kept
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
