package ray

import (
	"fmt"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	proxyName   = "oauth-proxy"
	proxyPort   = 8443
	proxyVolume = "proxy-tls-secret"
	proxyTLSDir = "/etc/tls/private"
	cookieKey   = "cookie_secret"
)

func proxyAccountName(cluster *rayv1.RayCluster) string { return hashed(cluster.Name + "-oauth-proxy") }
func cookieSecretName(cluster *rayv1.RayCluster) string {
	return hashed(cluster.Name + "-oauth-config")
}
func proxyCertName(cluster *rayv1.RayCluster) string {
	return hashed(cluster.Name + "-proxy-tls-secret")
}

// proxyFor puts OpenShift's login in front of the dashboard.
func (in injector) proxyFor(head group) corev1.Container {
	sidecar := confined(head.pod, proxy(in.cluster, in.cfg.OAuthProxyImage), in.limits)
	if in.old != nil {
		stored := in.old.Spec.HeadGroupSpec.Template.Spec.Containers
		if i := slices.IndexFunc(stored, func(c corev1.Container) bool { return c.Name == proxyName }); i > 0 {
			sidecar.Image, sidecar.Resources = stored[i].Image, stored[i].Resources
		}
	}
	return sidecar
}

func proxyCertVolume(cluster *rayv1.RayCluster) corev1.Volume {
	return corev1.Volume{Name: proxyVolume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: proxyCertName(cluster), Optional: new(true)}}}
}

func proxy(cluster *rayv1.RayCluster, image string) corev1.Container {
	access := fmt.Sprintf(`{"resource":"pods","namespace":%q,"verb":"get"}`, cluster.Namespace)
	return corev1.Container{
		Name: proxyName, Image: image,
		Args: []string{
			fmt.Sprint("--https-address=:", proxyPort), "--provider=openshift", "--openshift-service-account=" + proxyAccountName(cluster),
			fmt.Sprint("--upstream=http://localhost:", portsOf(cluster).rayDashboard),
			"--tls-cert=" + proxyTLSDir + "/tls.crt", "--tls-key=" + proxyTLSDir + "/tls.key", "--cookie-secret=$(COOKIE_SECRET)",
			// The first checks bearer tokens, the second browser logins.
			`--openshift-delegate-urls={"/":` + access + "}", "--openshift-sar=" + access,
		},
		Env: []corev1.EnvVar{{Name: "COOKIE_SECRET", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: cookieSecretName(cluster)}, Key: cookieKey,
		}}}},
		Ports:        []corev1.ContainerPort{{Name: proxyName, ContainerPort: proxyPort, Protocol: corev1.ProtocolTCP}},
		VolumeMounts: []corev1.VolumeMount{{Name: proxyVolume, MountPath: proxyTLSDir, ReadOnly: true}},
	}
}
