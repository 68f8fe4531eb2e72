package profile

import (
	"path"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// These are the keys of a cluster's CA Secret.
const (
	CAPrivateKeyKey = "ca.key"
	CACertKey       = "ca.crt"
)

// The init container runs "keelson ray issue-cert". That command reads the CA from CADir and the two variables from
// its environment, and writes the pod's certificate and key to TLSDir.
const (
	CADir       = "/var/run/keelson/ca"
	TLSDir      = "/home/ray/workspace/tls"
	CertFile    = "server.crt"
	KeyFile     = "server.key"
	PodIPsEnv   = "KEELSON_POD_IPS"
	NodeTypeEnv = "KEELSON_NODE_TYPE"
)

const (
	issuerName = "keelson-issue-cert"
	caVolume   = "keelson-ca"
	tlsVolume  = "keelson-tls"
)

func usesKubeRayTLS(cluster *rayv1.RayCluster) bool {
	return cluster.Spec.TLSOptions != nil && ptr.Deref(cluster.Spec.TLSOptions.Enabled, false)
}

// enablesTLS reports whether RAY_USE_TLS is set, and no second entry of that name switches it off.
func enablesTLS(env []corev1.EnvVar) bool {
	disables := func(e corev1.EnvVar) bool {
		return e.Name == utils.RAY_USE_TLS && e.Value != "1" && e.Value != "true"
	}
	return utils.EnvVarExists(utils.RAY_USE_TLS, env) && !slices.ContainsFunc(env, disables)
}

func tlsEnv() []corev1.EnvVar {
	return []corev1.EnvVar{
		{Name: utils.RAY_USE_TLS, Value: "1"},
		{Name: utils.RAY_TLS_SERVER_CERT, Value: path.Join(TLSDir, CertFile)},
		{Name: utils.RAY_TLS_SERVER_KEY, Value: path.Join(TLSDir, KeyFile)},
		{Name: utils.RAY_TLS_CA_CERT, Value: path.Join(TLSDir, CACertKey)},
	}
}

func tlsMount() corev1.VolumeMount {
	return corev1.VolumeMount{Name: tlsVolume, MountPath: TLSDir, ReadOnly: true}
}

func tlsVolumes(cluster *rayv1.RayCluster) []corev1.Volume {
	// The Secret is optional so that a Redis cleanup pod can start after the Secret is gone.
	ca := &corev1.SecretVolumeSource{SecretName: CASecretName(cluster), Optional: new(true)}
	inMemory := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
	return []corev1.Volume{
		{Name: caVolume, VolumeSource: corev1.VolumeSource{Secret: ca}},
		{Name: tlsVolume, VolumeSource: corev1.VolumeSource{EmptyDir: inMemory}},
	}
}

// addTLS gives a container the pod's certificate, and the variables that make Ray use it.
func (p *Patch) addTLS(container pointer, env []corev1.EnvVar, mounts []corev1.VolumeMount) {
	p.upsertEnv(container, env, tlsEnv()...)
	p.upsertMount(container, mounts, tlsMount())
}

func findIssuer(pod *corev1.PodSpec) (corev1.Container, bool) {
	i := containerIndex(pod.InitContainers, issuerName)
	if i < 0 {
		return corev1.Container{}, false
	}
	return pod.InitContainers[i], true
}

// issuerFor returns a group's init container. It prefers the stored one, because KubeRay may replace every pod when
// a template changes. A group that an update adds gets the image that the other groups have.
func (in Injector) issuerFor(g Group) corev1.Container {
	image := in.Config.InitImage
	for old := range Groups(in.Old) {
		stored, found := findIssuer(old.Pod)
		if !found {
			continue
		}
		sameGroup := old.Role == g.Role && old.name == g.name
		if sameGroup && old.startParams[nodeAddressParam] == g.startParams[nodeAddressParam] {
			return stored
		}
		image = stored.Image
	}

	var hosts []string
	if g.isHead() {
		hosts = headHosts(in.Cluster, in.Config.ClusterDomain)
		if in.Profile.Domain != "" {
			hosts = append(hosts, PublicHost(ClientPrefix, in.Cluster, in.Profile.Domain))
		}
	}
	if name := g.advertisedName(); name != "" {
		hosts = append(hosts, name)
	}
	container := issuerContainer(image, hosts)
	container.SecurityContext = restrictedSecurityContext(g.Pod)
	container.Resources = smallResources(g.Pod, in.LimitRanges)
	return container
}

// issuerContainer signs a pod's certificate. No other container can read the CA key.
func issuerContainer(image string, hosts []string) corev1.Container {
	args := []string{"ray", "issue-cert"}
	for _, host := range hosts {
		args = append(args, "--host="+host)
	}
	return corev1.Container{
		Name:  issuerName,
		Image: image,
		Args:  args,
		Env: []corev1.EnvVar{
			envFromPodField(PodIPsEnv, "status.podIPs"),
			envFromPodField(NodeTypeEnv, "metadata.labels['"+utils.RayNodeTypeLabelKey+"']"),
		},
		VolumeMounts: []corev1.VolumeMount{
			{Name: caVolume, MountPath: CADir, ReadOnly: true},
			{Name: tlsVolume, MountPath: TLSDir},
		},
	}
}

func envFromPodField(name, fieldPath string) corev1.EnvVar {
	selector := &corev1.ObjectFieldSelector{FieldPath: fieldPath}
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: selector}}
}
