package controller

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/keelson-io/keelson/modules/platform/controllers"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/tasks"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/settings"
)

// workers bounds how many passes read from Kubernetes at once. No worker waits for Uniffle; see runner.
const workers = 16

// Indexes of Uniffle's pods.
const (
	serviceAccountIndex = "shuffle.account"
	nodeIndex           = "shuffle.node"
)

// OwnedKinds are the kinds of a service's children that are cached in full.
func OwnedKinds() []client.Object {
	return []client.Object{
		&appsv1.StatefulSet{},
		&appsv1.Deployment{},
		&corev1.Service{},
		&corev1.ServiceAccount{},
		&policyv1.PodDisruptionBudget{},
		&autoscalingv2.HorizontalPodAutoscaler{},
	}
}

func register(r *reconciler, factory controllers.Factory, view *informers.View, background tasks.Runner) error {
	err := indexUnifflePods(view, serviceAccountIndex, func(pod *corev1.Pod) string { return pod.Spec.ServiceAccountName })
	if err != nil {
		return err
	}
	err = indexUnifflePods(view, nodeIndex, func(pod *corev1.Pod) string { return pod.Spec.NodeName })
	if err != nil {
		return err
	}
	childKinds := append(OwnedKinds(), informers.ConfigMapMetadata())
	view.Watch(childKinds...)
	view.Watch(&corev1.Node{})

	passes := newRunner(r.pass)
	if err := background.OnLeader(passes.awaitPassesOnStop); err != nil {
		return err
	}
	leavingChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return observed.NodeLeaving(e.ObjectOld.(*corev1.Node)) != observed.NodeLeaving(e.ObjectNew.(*corev1.Node))
	}}
	forcedRemovals := handler.Funcs{
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ workqueue.TypedRateLimitingInterface[reconcile.Request]) {
			r.logForcedRemoval(e.Object)
		},
	}
	b := factory.New(settings.ModuleName, workers).
		WatchesRawSource(source.Func(passes.useQueue)).
		WatchesRawSource(r.services.Source()).
		WatchesRawSource(driftSource{reconciler: r, requestsFor: r.servicesOnNode}).
		Watches(informers.ConfigMapMetadata(), handler.EnqueueRequestsFromMapFunc(r.servicesUsingConfigMap)).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(serviceOfPod)).
		Watches(&corev1.Pod{}, forcedRemovals).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(r.servicesOnNode), builder.WithPredicates(leavingChanged))
	for _, kind := range childKinds {
		b.Watches(kind, crd.EnqueueOwner(v1alpha1.GroupVersionKind().GroupKind()))
	}
	return b.Complete(passes)
}

func indexUnifflePods(indexer client.FieldIndexer, index string, value func(*corev1.Pod) string) error {
	return indexer.IndexField(context.Background(), &corev1.Pod{}, index, func(obj client.Object) []string {
		pod := obj.(*corev1.Pod)
		if !IsUnifflePod(pod) {
			return nil
		}
		return []string{value(pod)}
	})
}

// IsUnifflePod reports whether a pod is a server or a coordinator.
func IsUnifflePod(pod *corev1.Pod) bool {
	_, found := serviceName(pod)
	return found
}

// serviceName goes by the pod's ServiceAccount. That is the only field that names a coordinator's service beyond
// doubt, also on adopted pods.
func serviceName(pod *corev1.Pod) (name string, found bool) {
	name, found = strings.CutPrefix(pod.Spec.ServiceAccountName, server.NamePrefix)
	if found {
		return name, true
	}
	return strings.CutPrefix(pod.Spec.ServiceAccountName, coordinator.NamePrefix)
}

func serviceOfPod(_ context.Context, pod client.Object) []reconcile.Request {
	name, found := serviceName(pod.(*corev1.Pod))
	if !found {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: name}}}
}

func (r *reconciler) servicesOnNode(ctx context.Context, node client.Object) []reconcile.Request {
	var pods corev1.PodList
	err := r.client.List(ctx, &pods, client.MatchingFields{nodeIndex: node.GetName()}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil
	}
	var requests []reconcile.Request
	for i := range pods.Items {
		requests = append(requests, serviceOfPod(ctx, &pods.Items[i])...)
	}
	return requests
}

func (r *reconciler) servicesUsingConfigMap(ctx context.Context, configMap client.Object) []reconcile.Request {
	if !r.services.Installed() {
		return nil
	}
	var services v1alpha1.RemoteShuffleServiceList
	err := r.client.List(ctx, &services, client.InNamespace(configMap.GetNamespace()), client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil
	}
	var requests []reconcile.Request
	for i := range services.Items {
		rss := &services.Items[i]
		if rss.Spec.ConfigMapName == configMap.GetName() {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(rss)})
		}
	}
	return requests
}
