package ray

import (
	"path"
	"regexp"
	"slices"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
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
func issuer(image string, hosts []string) corev1.Container {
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
	return c
}

const nodeAddressParam = "node-ip-address"

// fixedDomain matches the end of an address such as $(hostname -I | sed 's/\./-/g').ray.ns.svc.cluster.local.
var fixedDomain = regexp.MustCompile(`\.((?:[a-z0-9][-a-z0-9]*\.)*[a-z][-a-z0-9]*)$`)

// advertisedName is what the certificate needs if the group's pods give Ray a name, and not their IP, as their address.
// Where a shell makes up the first part of it, that is a wildcard.
func (g group) advertisedName() string {
	address := strings.Trim(g.params[nodeAddressParam], `"'`)
	if len(validation.IsDNS1123Subdomain(address)) == 0 {
		return address
	}
	// A wildcard stands for one label only.
	if match := fixedDomain.FindStringSubmatch(address); match != nil && !hasSeveralLabels(strings.TrimSuffix(address, match[0])) {
		return "*." + match[1]
	}
	return ""
}

// substitution matches what a shell or the kubelet replaces.
var substitution = regexp.MustCompile(`\$\((?:[^()]|\([^()]*\))*\)|\$\{[^}]*\}|` + "`[^`]*`")

func hasSeveralLabels(name string) bool {
	return strings.Contains(substitution.ReplaceAllString(name, ""), ".")
}

// hostnameCommand matches the commands that print a pod's name, unlike "hostname -i".
var hostnameCommand = regexp.MustCompile(`hostname( -f| --fqdn)? *[)` + "`" + `]|\$\{?HOSTNAME`)

func (g group) advertisesUnknownName() bool {
	address := strings.Trim(g.params[nodeAddressParam], `"'`)
	return g.advertisedName() == "" && (hostnameCommand.MatchString(address) || fixedDomain.MatchString(address))
}
