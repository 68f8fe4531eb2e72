// Package resources builds the objects that keelson keeps for a protected RayCluster: NetworkPolicies, Ingresses,
// Routes, and what OpenShift's OAuth proxy needs. It does no I/O.
package resources

import (
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// ClusterNameLabel is on every object that is made for a cluster. The CodeFlare SDK finds the CA Secret by it.
	ClusterNameLabel = "ray.openshift.ai/cluster-name"
	// ClusterNamespaceLabel is on the OAuth proxy's ClusterRoleBinding, which has no namespace of its own.
	ClusterNamespaceLabel = "ray.openshift.ai/cluster-namespace"
	// ComponentLabel has the value "kuberay-operator" on the pods of KubeRay's operator.
	ComponentLabel = "app.kubernetes.io/component"
)

// ObjectMeta returns the metadata of an object that is made for a cluster.
func ObjectMeta(cluster *rayv1.RayCluster, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: cluster.Namespace,
		Name:      name,
		Labels:    map[string]string{ClusterNameLabel: cluster.Name},
	}
}
