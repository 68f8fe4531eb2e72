package controller

import (
	"context"
	"errors"
	"maps"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/ray/resources"
)

const (
	// clusterIndex finds pods by the name of their RayCluster.
	clusterIndex = "ray.cluster"
	// operatorIndex has the value "true" for the pods with the label of KubeRay's operator.
	operatorIndex = "ray.operator"
)

func indexPods(indexer client.FieldIndexer) error {
	err := indexer.IndexField(context.Background(), &corev1.Pod{}, clusterIndex, func(pod client.Object) []string {
		if name := pod.GetLabels()[utils.RayClusterLabelKey]; name != "" {
			return []string{name}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return indexer.IndexField(context.Background(), &corev1.Pod{}, operatorIndex, func(pod client.Object) []string {
		if hasOperatorLabel(pod) {
			return []string{"true"}
		}
		return nil
	})
}

// podChanged reports whether an update of a pod can change a policy.
func podChanged(e event.UpdateEvent) bool {
	before := e.ObjectOld.(*corev1.Pod)
	after := e.ObjectNew.(*corev1.Pod)
	hostAddressChanged := after.Spec.HostNetwork && before.Status.PodIP != after.Status.PodIP
	return hostAddressChanged || !maps.Equal(before.Labels, after.Labels)
}

func (r *RayClusterReconciler) clustersAffectedByPod(ctx context.Context, pod client.Object) []reconcile.Request {
	if hasOperatorLabel(pod) {
		return r.requestsForAll(ctx, metav1.NamespaceAll)
	}
	return requestFor(pod.GetNamespace(), pod.GetLabels()[utils.RayClusterLabelKey])
}

func (r *RayClusterReconciler) clustersAffectedByPolicy(ctx context.Context, obj client.Object) []reconcile.Request {
	// A policy that selects one cluster's pods by name, as keelson's own do, affects no other cluster.
	policy := obj.(*networkingv1.NetworkPolicy)
	if name := policy.Spec.PodSelector.MatchLabels[utils.RayClusterLabelKey]; name != "" {
		return requestFor(policy.Namespace, name)
	}
	return r.requestsForAll(ctx, policy.Namespace)
}

func clusterOfJob(_ context.Context, job client.Object) []reconcile.Request {
	return requestFor(job.GetNamespace(), selectedCluster(job.(*rayv1.RayJob)))
}

func clusterOfBinding(_ context.Context, binding client.Object) []reconcile.Request {
	labels := binding.GetLabels()
	return requestFor(labels[resources.ClusterNamespaceLabel], labels[resources.ClusterNameLabel])
}

// requestFor returns no request for an empty name.
func requestFor(namespace, name string) []reconcile.Request {
	if name == "" {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}}
}

func (r *RayClusterReconciler) requestsForAll(ctx context.Context, namespace string) []reconcile.Request {
	var list rayv1.RayClusterList
	if r.view.ListLastKnown(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	var requests []reconcile.Request
	for i := range list.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
	}
	return requests
}

// listClusters returns the cache's own objects, which must not be changed. There are none while the CRD is absent.
func (r *RayClusterReconciler) listClusters(ctx context.Context, namespace string) ([]rayv1.RayCluster, error) {
	// Synced is asked first, so that a CRD which arrives between the two calls is not taken for absent.
	known := r.clusters.Synced()
	if !r.clusters.Installed() {
		if !known {
			return nil, errors.New("it is not yet known whether the RayCluster CRD is installed")
		}
		return nil, nil
	}
	var list rayv1.RayClusterList
	err := r.client.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return list.Items, err
}
