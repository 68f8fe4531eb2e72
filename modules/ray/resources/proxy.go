package resources

import (
	"fmt"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/modules/ray/profile"
)

// OAuthFinalizer keeps a cluster until the ClusterRoleBinding of its OAuth proxy is deleted, because a namespaced
// object cannot own that binding. The CodeFlare operator puts the same finalizer on its clusters.
const OAuthFinalizer = "ray.openshift.ai/oauth-finalizer"

// authDelegatorRole lets the OAuth proxy review tokens.
const authDelegatorRole = "system:auth-delegator"

// ProxyAccount is the ServiceAccount that OpenShift accepts as the OAuth client of the cluster's dashboard.
func ProxyAccount(cluster *rayv1.RayCluster) *corev1.ServiceAccount {
	const redirect = `{"kind":"OAuthRedirectReference","apiVersion":"v1","reference":{"kind":"Route","name":%q}}`
	account := &corev1.ServiceAccount{ObjectMeta: ObjectMeta(cluster, profile.ProxyAccountName(cluster))}
	account.Annotations = map[string]string{
		"serviceaccounts.openshift.io/oauth-redirectreference.first": fmt.Sprintf(redirect, profile.DashboardPrefix+cluster.Name),
	}
	return account
}

// ProxyService leads to the OAuth proxy, and makes OpenShift issue the proxy's certificate.
func ProxyService(cluster *rayv1.RayCluster) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: ObjectMeta(cluster, proxyServiceName(cluster)),
		Spec: corev1.ServiceSpec{
			Selector: roleLabels(cluster, rayv1.HeadNode),
			Ports: []corev1.ServicePort{{
				Name:       profile.ProxyName,
				Protocol:   corev1.ProtocolTCP,
				Port:       443,
				TargetPort: intstr.FromString(profile.ProxyName),
			}},
		},
	}
	service.Annotations = map[string]string{
		"service.beta.openshift.io/serving-cert-secret-name": profile.ProxyCertSecretName(cluster),
	}
	return service
}

// proxyServiceName shortens the cluster's name where needed, and keeps the digest that makes the result unique.
func proxyServiceName(cluster *rayv1.RayCluster) string {
	suffix := profile.HashedName(cluster.Name + "-oauth")[len(cluster.Name):]
	room := validation.DNS1035LabelMaxLength - len(suffix)
	return cluster.Name[:min(len(cluster.Name), room)] + suffix
}

// ProxyBinding lets the cluster's OAuth proxy review tokens.
func ProxyBinding(cluster *rayv1.RayCluster) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{
			Name:   proxyBindingName(cluster),
			Labels: map[string]string{ClusterNameLabel: cluster.Name, ClusterNamespaceLabel: cluster.Namespace},
		},
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: authDelegatorRole},
		Subjects: []rbacv1.Subject{{
			Kind:      rbacv1.ServiceAccountKind,
			Namespace: cluster.Namespace,
			Name:      profile.ProxyAccountName(cluster),
		}},
	}
}

// proxyBindingName is unique to a cluster, because neither a name nor a namespace can contain a colon.
func proxyBindingName(cluster *rayv1.RayCluster) string {
	return "keelson-ray-auth:" + cluster.Namespace + ":" + cluster.Name
}

// ProxyBindingNames lists the names that a cluster's binding may have: keelson's, and the CodeFlare operator's two.
func ProxyBindingNames(cluster *rayv1.RayCluster) []string {
	codeFlareName := cluster.Name + "-" + cluster.Namespace + "-auth"
	return []string{proxyBindingName(cluster), codeFlareName, profile.HashedName(codeFlareName)}
}

// IsProxyBindingOf reports whether a binding is that of the cluster's OAuth proxy. The name does not prove it,
// because the CodeFlare operator can give the bindings of two clusters the same name.
func IsProxyBindingOf(binding *rbacv1.ClusterRoleBinding, cluster *rayv1.RayCluster) bool {
	if binding.RoleRef.Name != authDelegatorRole || len(binding.Subjects) != 1 {
		return false
	}
	subject := binding.Subjects[0]
	isProxyAccount := subject.Name == profile.ProxyAccountName(cluster) || subject.Name == cluster.Name+"-oauth-proxy"
	return subject.Namespace == cluster.Namespace && isProxyAccount
}
