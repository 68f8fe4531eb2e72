package platform

import (
	"context"
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// ManagedLabel marks the objects that keelson makes. Its value is "true".
const ManagedLabel = "keelson.io/managed"

// UnfinishedPods selects the pods that the cache holds. The scheduler relies on
// a finished pod looking like a deleted one.
func UnfinishedPods() fields.Selector {
	return fields.AndSelectors(
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)),
	)
}

func cacheOptions(all []Needs) cache.Options {
	var unfiltered []client.Object
	pods := &podTrimmer{}
	for _, needs := range all {
		if unfiltered = append(unfiltered, needs.Unfiltered...); needs.WholePod != nil {
			pods.whole = append(pods.whole, needs.WholePod)
		}
	}
	byObject := map[client.Object]cache.ByObject{&corev1.Pod{}: {Field: UnfinishedPods()}}
	for _, child := range []client.Object{
		&corev1.Secret{}, &corev1.Service{}, &corev1.ServiceAccount{}, &appsv1.Deployment{}, &appsv1.StatefulSet{},
		&autoscalingv2.HorizontalPodAutoscaler{}, &networkingv1.NetworkPolicy{}, &networkingv1.Ingress{}, &rbacv1.ClusterRoleBinding{},
	} {
		if !slices.ContainsFunc(unfiltered, func(o client.Object) bool { return reflect.TypeOf(o) == reflect.TypeOf(child) }) {
			byObject[child] = cache.ByObject{Label: labels.SelectorFromSet(labels.Set{ManagedLabel: "true"})}
		}
	}
	return cache.Options{
		ByObject: byObject,
		DefaultTransform: func(obj any) (any, error) {
			if pod, ok := obj.(*corev1.Pod); ok {
				pods.trim(pod)
			}
			return trim(obj)
		},
		// A stray read must not open a watch that no module declared.
		ReaderFailOnMissingInformer: true,
		NewInformer: func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			if _, ok := kind.(*corev1.Pod); ok {
				source = pods.paged(source)
			}
			for _, needs := range all {
				if needs.Tap != nil {
					source = needs.Tap(kind, source)
				}
			}
			return toolscache.NewSharedIndexInformer(source, kind, resync, indexers)
		},
	}
}

func trim(obj any) (any, error) {
	if o, ok := obj.(metav1.Object); ok && o.GetManagedFields() != nil {
		o.SetManagedFields(nil)
	}
	// kubectl keeps a copy of the body here, and we watch metadata to avoid bodies.
	if o, ok := obj.(*metav1.PartialObjectMetadata); ok {
		delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	return obj, nil
}

// Warm caches kinds on every replica, as a controller alone would do so only once it leads.
// Readiness does not wait for them: one kind that is down must not stop every webhook.
func Warm(mgr manager.Manager, kinds ...client.Object) error {
	return mgr.Add(EveryReplica(func(ctx context.Context) error {
		for _, kind := range kinds {
			if _, err := Informer(ctx, mgr, kind); err != nil && ctx.Err() == nil {
				mgr.GetLogger().Error(err, "Cannot cache a kind before leading")
			}
		}
		return nil
	}))
}

// Informer returns the shared informer of a kind without waiting for it to sync.
func Informer(ctx context.Context, mgr manager.Manager, obj client.Object) (toolscache.SharedIndexInformer, error) {
	informer, err := mgr.GetCache().GetInformer(ctx, obj, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	// It is this type unless the cache is split by namespace, and ours is not.
	return informer.(toolscache.SharedIndexInformer), nil
}

// ConfigMapMetadata is how the cache holds ConfigMaps: all of them, without bodies.
func ConfigMapMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
}
