package shuffle

import (
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform/controllers"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// Indexes of Uniffle's pods. The service account is the one field that names a
// coordinator's service beyond doubt, also on adopted pods.
const (
	accountField = "shuffle.account"
	nodeField    = "shuffle.node"
)

func (r *reconciler) register(factory controllers.Factory, view *informers.View) error {
	index := func(field string, value func(*corev1.Pod) string) error {
		return view.IndexField(context.Background(), &corev1.Pod{}, field, func(obj client.Object) []string {
			if pod := obj.(*corev1.Pod); len(serviceOf(pod)) > 0 {
				return []string{value(pod)}
			}
			return nil
		})
	}
	owner := crd.EnqueueOwner(serviceKind().GroupKind())
	// A pass mostly waits for Uniffle, and a pod that hangs holds a worker for seconds.
	b := factory.New("shuffle", 64).
		WatchesRawSource(r.services.Source()).
		Watches(informers.ConfigMapMetadata(), handler.EnqueueRequestsFromMapFunc(r.usersOf)).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, pod client.Object) []reconcile.Request {
			return serviceOf(pod.(*corev1.Pod))
		})).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(r.servicesOn), builder.WithPredicates(predicate.Funcs{
			UpdateFunc: func(e event.UpdateEvent) bool {
				return leaving(e.ObjectOld.(*corev1.Node)) != leaving(e.ObjectNew.(*corev1.Node))
			},
		}))
	children := []client.Object{
		&appsv1.StatefulSet{}, &appsv1.Deployment{}, &corev1.Service{}, &corev1.ServiceAccount{}, informers.ConfigMapMetadata(),
		&policyv1.PodDisruptionBudget{}, &autoscalingv2.HorizontalPodAutoscaler{},
	}
	for _, child := range children {
		b.Watches(child, owner)
	}
	view.Watch(append(children, &corev1.Node{})...)
	return errors.Join(
		index(accountField, func(pod *corev1.Pod) string { return pod.Spec.ServiceAccountName }),
		index(nodeField, func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		indexWaitingPods(view),
		b.Complete(r),
	)
}

func serviceOf(pod *corev1.Pod) []reconcile.Request {
	for _, prefix := range []string{server.NamePrefix, coordinator.NamePrefix} {
		if name, ok := strings.CutPrefix(pod.Spec.ServiceAccountName, prefix); ok {
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: pod.Namespace, Name: name}}}
		}
	}
	return nil
}

func (r *reconciler) servicesOn(ctx context.Context, node client.Object) (requests []reconcile.Request) {
	var pods corev1.PodList
	if r.client.List(ctx, &pods, client.MatchingFields{nodeField: node.GetName()}, client.UnsafeDisableDeepCopy) == nil {
		for i := range pods.Items {
			requests = append(requests, serviceOf(&pods.Items[i])...)
		}
	}
	return requests
}

// usersOf finds nothing while the CRD is absent.
func (r *reconciler) usersOf(ctx context.Context, configMap client.Object) (requests []reconcile.Request) {
	var services v1alpha1.RemoteShuffleServiceList
	if r.services.Installed() && r.client.List(ctx, &services, client.InNamespace(configMap.GetNamespace()), client.UnsafeDisableDeepCopy) == nil {
		for i := range services.Items {
			if rss := &services.Items[i]; rss.Spec.ConfigMapName == configMap.GetName() {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(rss)})
			}
		}
	}
	return requests
}
