package ray

import (
	"context"
	"errors"
	"maps"

	routev1 "github.com/openshift/api/route/v1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform/controllers"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

// Indexes of pods: by the RayCluster that they belong to, and those that claim to be KubeRay's operator.
const (
	clusterField  = "ray.cluster"
	operatorField = "ray.operator"
)

// SetupWithManager starts the reconciler with the manager.
func (r *RayClusterReconciler) SetupWithManager(factory controllers.Factory, view *informers.View) error {
	owner := crd.EnqueueOwner(rayv1.GroupVersion.WithKind("RayCluster").GroupKind())
	b := factory.New("ray", 4).
		WatchesRawSource(r.clusters.Source()).
		WatchesRawSource(r.jobs.MappedSource(selectedCluster)).
		Watches(&networkingv1.NetworkPolicy{}, handler.EnqueueRequestsFromMapFunc(r.affectedByPolicy)).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(r.affectedByPod), builder.WithPredicates(predicate.Funcs{UpdateFunc: podChanged}))
	children := []client.Object{&corev1.Secret{}, &networkingv1.NetworkPolicy{}, &networkingv1.Ingress{}}
	if r.IsOpenShift {
		children = append(children, &corev1.Service{}, &corev1.ServiceAccount{}, &routev1.Route{})
		b.Watches(&rbacv1.ClusterRoleBinding{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, binding client.Object) []reconcile.Request {
			labels := binding.GetLabels()
			return requestFor(labels[clusterNamespaceLabel], labels[clusterNameLabel])
		}))
		view.Watch(&rbacv1.ClusterRoleBinding{})
	}
	for _, child := range children {
		b.Watches(child, owner)
	}
	view.Watch(children...)
	return errors.Join(indexPods(view), b.Complete(r))
}

func indexPods(indexer client.FieldIndexer) error {
	return errors.Join(
		indexer.IndexField(context.Background(), &corev1.Pod{}, clusterField, func(pod client.Object) []string {
			if name := pod.GetLabels()[utils.RayClusterLabelKey]; name != "" {
				return []string{name}
			}
			return nil
		}),
		indexer.IndexField(context.Background(), &corev1.Pod{}, operatorField, func(pod client.Object) []string {
			if claimsToBeOperator(pod.(*corev1.Pod)) {
				return []string{"true"}
			}
			return nil
		}),
	)
}

func requestFor(namespace, name string) []reconcile.Request {
	if name == "" {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}}
}

func podChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*corev1.Pod), e.ObjectNew.(*corev1.Pod)
	return !maps.Equal(before.Labels, after.Labels) || after.Spec.HostNetwork && before.Status.PodIP != after.Status.PodIP
}

func (r *RayClusterReconciler) affectedByPod(ctx context.Context, pod client.Object) []reconcile.Request {
	if claimsToBeOperator(pod.(*corev1.Pod)) {
		return r.clustersIn(ctx, metav1.NamespaceAll)
	}
	return requestFor(pod.GetNamespace(), pod.GetLabels()[utils.RayClusterLabelKey])
}

func (r *RayClusterReconciler) affectedByPolicy(ctx context.Context, policy client.Object) []reconcile.Request {
	// One that is pinned to a cluster, as ours are, concerns no other.
	if name := policy.(*networkingv1.NetworkPolicy).Spec.PodSelector.MatchLabels[utils.RayClusterLabelKey]; name != "" {
		return requestFor(policy.GetNamespace(), name)
	}
	return r.clustersIn(ctx, policy.GetNamespace())
}

// clustersIn finds nothing while the CRD is absent.
func (r *RayClusterReconciler) clustersIn(ctx context.Context, namespace string) (requests []reconcile.Request) {
	var all rayv1.RayClusterList
	if r.clusters.Installed() && r.client.List(ctx, &all, client.InNamespace(namespace), client.UnsafeDisableDeepCopy) == nil {
		for i := range all.Items {
			requests = append(requests, requestFor(all.Items[i].Namespace, all.Items[i].Name)...)
		}
	}
	return requests
}

func selectedCluster(_ context.Context, job client.Object) []reconcile.Request {
	return requestFor(job.GetNamespace(), job.(*rayv1.RayJob).Spec.ClusterSelector[utils.RayJobClusterSelectorKey])
}
