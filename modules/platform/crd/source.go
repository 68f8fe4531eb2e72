package crd

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/keelson-io/keelson/modules/platform/informers"
)

// Source feeds a controller with the kind's objects, each as its own request.
func (k *Kind) Source() source.Source {
	return k.MappedSource(func(_ context.Context, obj client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKeyFromObject(obj)}}
	})
}

// MappedSource feeds a controller with the requests that an object stands for.
func (k *Kind) MappedSource(requests handler.MapFunc) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		enqueue := func(obj client.Object) {
			for _, request := range requests(ctx, obj) {
				queue.Add(request)
			}
		}
		return k.Subscribe(informers.Handler(enqueue, enqueue))
	})
}

// WhenInstalled feeds a controller with requests each time that the CRD arrives.
func (k *Kind) WhenInstalled(requests func(context.Context) ([]reconcile.Request, error)) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.onInstall = append(k.onInstall, func() {
			// The list fails while its own informer does, which the module's health shows.
			_ = wait.PollUntilContextCancel(ctx, failureCheck, true, func(ctx context.Context) (bool, error) {
				all, err := requests(ctx)
				for _, request := range all {
					queue.Add(request)
				}
				return err == nil, nil
			})
		})
		return nil
	})
}

// EnqueueOwner maps a child to its controller of the given kind. Unlike
// controller-runtime's own, it works while that kind's CRD is absent.
func EnqueueOwner(kind schema.GroupKind) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, child client.Object) []reconcile.Request {
		owner := metav1.GetControllerOfNoCopy(child)
		if owner == nil || owner.Kind != kind.Kind || !strings.HasPrefix(owner.APIVersion, kind.Group+"/") {
			return nil
		}
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: child.GetNamespace(), Name: owner.Name}}}
	})
}
