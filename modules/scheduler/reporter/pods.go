package reporter

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// followPods keeps a store of one node's pods, and calls changed when one comes, starts, ends or goes.
// It returns once the store is filled, or the context has ended.
func followPods(ctx context.Context, api corev1client.CoreV1Interface, node string, changed func()) toolscache.Store {
	onNode := fields.OneTermEqualSelector("spec.nodeName", node)
	store, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: toolscache.NewListWatchFromClient(api.RESTClient(), "pods", metav1.NamespaceAll, onNode),
		ObjectType:    &corev1.Pod{},
		Transform:     func(obj any) (any, error) { return trim(obj.(*corev1.Pod)), nil },
		Handler: toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed() },
			DeleteFunc: func(any) { changed() },
			UpdateFunc: func(old, current any) {
				if stageOf(old.(*corev1.Pod)) != stageOf(current.(*corev1.Pod)) {
					changed()
				}
			},
		},
	})
	go informer.RunWithContext(ctx)
	toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return store
}

type stage struct {
	uid     string
	started bool
	phase   corev1.PodPhase
}

func stageOf(pod *corev1.Pod) stage {
	return stage{uid: string(pod.UID), started: pod.Status.StartTime != nil, phase: pod.Status.Phase}
}

// trim keeps what package compose reads.
func trim(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:         pod.Namespace,
			Name:              pod.Name,
			UID:               pod.UID,
			ResourceVersion:   pod.ResourceVersion,
			DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec:   corev1.PodSpec{Resources: pod.Spec.Resources},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, StartTime: pod.Status.StartTime, QOSClass: pod.Status.QOSClass},
	}
	if static, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; isMirror {
		trimmed.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: static}
	}
	for c, kind := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		container := corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
		if kind == podutil.InitContainers {
			trimmed.Spec.InitContainers = append(trimmed.Spec.InitContainers, container)
		} else {
			trimmed.Spec.Containers = append(trimmed.Spec.Containers, container)
		}
	}
	return trimmed
}
