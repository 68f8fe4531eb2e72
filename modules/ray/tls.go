package ray

import (
	"path"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// The keys of a cluster's CA Secret.
const (
	CAPrivateKeyKey = "ca.key"
	CACertKey       = "ca.crt"
)

const (
	issuerName = "keelson-issue-cert"
	caVolume   = "keelson-ca"
	caDir      = "/var/run/keelson/ca"
	tlsVolume  = "keelson-tls"
	tlsDir     = "/home/ray/workspace/tls"
	certFile   = "server.crt"
	keyFile    = "server.key"

	podIPsEnv   = "KEELSON_POD_IPS"
	nodeTypeEnv = "KEELSON_NODE_TYPE"

	// imageUser is the user of keelson's image.
	imageUser = 65532
)

func tlsEnv() []corev1.EnvVar {
	return []corev1.EnvVar{
		{Name: utils.RAY_USE_TLS, Value: "1"},
		{Name: utils.RAY_TLS_SERVER_CERT, Value: path.Join(tlsDir, certFile)},
		{Name: utils.RAY_TLS_SERVER_KEY, Value: path.Join(tlsDir, keyFile)},
		{Name: utils.RAY_TLS_CA_CERT, Value: path.Join(tlsDir, CACertKey)},
	}
}

func tlsMount() corev1.VolumeMount {
	return corev1.VolumeMount{Name: tlsVolume, MountPath: tlsDir, ReadOnly: true}
}

func tlsVolumes(cluster *rayv1.RayCluster) []corev1.Volume {
	return []corev1.Volume{
		// Optional, so that a Redis cleanup pod starts after the Secret is gone.
		{Name: caVolume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: caSecretName(cluster), Optional: new(true)}}},
		{Name: tlsVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}},
	}
}

func findIssuer(pod *corev1.PodSpec) (corev1.Container, bool) {
	i := slices.IndexFunc(pod.InitContainers, func(c corev1.Container) bool { return c.Name == issuerName })
	if i < 0 {
		return corev1.Container{}, false
	}
	return pod.InitContainers[i], true
}

// issuer is the init container that signs a pod's certificate. It alone sees the CA key.
func issuer(image string, pod *corev1.PodSpec, hosts []string) corev1.Container {
	fromPod := func(name, fieldPath string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: fieldPath}}}
	}
	c := corev1.Container{
		Name:  issuerName,
		Image: image,
		Args:  []string{"ray", "issue-cert"},
		Env: []corev1.EnvVar{
			fromPod(podIPsEnv, "status.podIPs"),
			fromPod(nodeTypeEnv, "metadata.labels['"+utils.RayNodeTypeLabelKey+"']"),
		},
		VolumeMounts: []corev1.VolumeMount{{Name: caVolume, MountPath: caDir, ReadOnly: true}, {Name: tlsVolume, MountPath: tlsDir}},
	}
	for _, host := range hosts {
		c.Args = append(c.Args, "--host="+host)
	}
	return confined(pod, c)
}

// confined gives one of our containers its rights and resources.
func confined(pod *corev1.PodSpec, c corev1.Container) corev1.Container {
	c.SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	// Otherwise the user is left open, for platforms that assign one.
	if pod.SecurityContext != nil && ptr.Deref(pod.SecurityContext.RunAsUser, imageUser) == 0 {
		c.SecurityContext.RunAsUser = new(int64(imageUser))
	}
	// Equal requests and limits keep the pod's QoS class, and a fraction takes no exclusive CPU.
	if !bestEffort(pod) {
		small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
		c.Resources = corev1.ResourceRequirements{Requests: small, Limits: small}
	}
	return c
}

func bestEffort(pod *corev1.PodSpec) bool {
	return !slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool {
		r := c.Resources
		return c.Name != issuerName && c.Name != proxyName &&
			(!r.Requests.Cpu().IsZero() || !r.Requests.Memory().IsZero() || !r.Limits.Cpu().IsZero() || !r.Limits.Memory().IsZero())
	})
}
