package profile

import (
	"fmt"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	// ProxyName names the OAuth proxy's container and its port.
	ProxyName = "oauth-proxy"
	// ProxyPort is the port on which the OAuth proxy listens.
	ProxyPort = 8443
	// CookieKey is the key of the Secret that CookieSecretName names.
	CookieKey = "cookie_secret"

	proxyVolume = "proxy-tls-secret"
	proxyTLSDir = "/etc/tls/private"
)

// ProxyAccountName names the ServiceAccount of a head that has the OAuth proxy.
func ProxyAccountName(cluster *rayv1.RayCluster) string {
	return HashedName(cluster.Name + "-oauth-proxy")
}

// CookieSecretName names the Secret with which the OAuth proxy signs its cookies.
func CookieSecretName(cluster *rayv1.RayCluster) string {
	return HashedName(cluster.Name + "-oauth-config")
}

// ProxyCertSecretName names the Secret in which OpenShift puts the OAuth proxy's certificate.
func ProxyCertSecretName(cluster *rayv1.RayCluster) string {
	return HashedName(cluster.Name + "-proxy-tls-secret")
}

func headCanUseProxyAccount(cluster *rayv1.RayCluster) bool {
	account := Head(cluster).Pod.ServiceAccountName
	return account == "" || account == ProxyAccountName(cluster)
}

// proxyFor returns the sidecar that puts OpenShift's login in front of the dashboard. It keeps the image and the
// resources of a stored sidecar.
func (in Injector) proxyFor(head Group) corev1.Container {
	sidecar := proxyContainer(in.Cluster, in.Config.OAuthProxyImage)
	sidecar.SecurityContext = restrictedSecurityContext(head.Pod)
	sidecar.Resources = smallResources(head.Pod, in.LimitRanges)
	if in.Old == nil {
		return sidecar
	}
	stored := Head(in.Old).Pod.Containers
	if i := containerIndex(stored, ProxyName); i > 0 {
		sidecar.Image = stored[i].Image
		sidecar.Resources = stored[i].Resources
	}
	return sidecar
}

func proxyCertVolume(cluster *rayv1.RayCluster) corev1.Volume {
	secret := &corev1.SecretVolumeSource{SecretName: ProxyCertSecretName(cluster), Optional: new(true)}
	return corev1.Volume{Name: proxyVolume, VolumeSource: corev1.VolumeSource{Secret: secret}}
}

func proxyContainer(cluster *rayv1.RayCluster, image string) corev1.Container {
	accessReview := fmt.Sprintf(`{"resource":"pods","namespace":%q,"verb":"get"}`, cluster.Namespace)
	return corev1.Container{
		Name:  ProxyName,
		Image: image,
		Args: []string{
			fmt.Sprint("--https-address=:", ProxyPort),
			"--provider=openshift",
			"--openshift-service-account=" + ProxyAccountName(cluster),
			fmt.Sprint("--upstream=http://localhost:", PortsOf(cluster).RayDashboard),
			"--tls-cert=" + proxyTLSDir + "/tls.crt",
			"--tls-key=" + proxyTLSDir + "/tls.key",
			"--cookie-secret=$(COOKIE_SECRET)",
			// The first of these two flags checks bearer tokens, and the second checks browser logins.
			`--openshift-delegate-urls={"/":` + accessReview + "}",
			"--openshift-sar=" + accessReview,
		},
		Env:          []corev1.EnvVar{envFromSecret("COOKIE_SECRET", CookieSecretName(cluster), CookieKey)},
		Ports:        []corev1.ContainerPort{{Name: ProxyName, ContainerPort: ProxyPort, Protocol: corev1.ProtocolTCP}},
		VolumeMounts: []corev1.VolumeMount{{Name: proxyVolume, MountPath: proxyTLSDir, ReadOnly: true}},
	}
}
