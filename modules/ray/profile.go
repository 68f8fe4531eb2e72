package ray

import (
	"cmp"
	"encoding/json"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
)

// ProfileAnnotation records how a cluster is protected. It is decided once, when
// the cluster is created, so that no later setting changes a running cluster.
const ProfileAnnotation = "keelson.io/ray-profile"

type profile struct {
	Auth authKind `json:"auth"`
	TLS  tlsKind  `json:"tls"`
	// Domain is where the cluster may be published. The head's certificate depends on it.
	Domain string `json:"domain,omitempty"`
}

type (
	authKind string
	tlsKind  string
)

const (
	authToken authKind = "token"
	authOAuth authKind = "oauth"
	authNone  authKind = "none"

	tlsKeelson tlsKind = "keelson"
	tlsKubeRay tlsKind = "kuberay"
	tlsUser    tlsKind = "user"
	tlsNone    tlsKind = "none"
)

func (p profile) String() string {
	text, _ := json.Marshal(p) // strings always encode
	return string(text)
}

// hasToken looks at the spec too, since a downgrade of the CRD drops authOptions.
func hasToken(cluster *rayv1.RayCluster, p profile) bool {
	return p.Auth == authToken && utils.IsAuthEnabled(&cluster.Spec)
}

// storedProfile is false for a cluster that predates keelson.
func storedProfile(cluster *rayv1.RayCluster) (p profile, ok bool) {
	err := json.Unmarshal([]byte(cluster.Annotations[ProfileAnnotation]), &p)
	return p, err == nil
}

// decideProfile goes by what the cluster can do. What its author would like to switch off is checkProfile's to refuse.
func decideProfile(cluster *rayv1.RayCluster, cfg *KubeRayConfiguration, oauth, keepsToken bool) profile {
	p := profile{Auth: authNone, TLS: chooseTLS(cluster, cfg), Domain: cfg.IngressDomain}
	switch {
	case oauth && !utils.IsAuthEnabled(&cluster.Spec) && leavesAccountToProxy(cluster):
		p.Auth = authOAuth
	case keepsToken && rayAtLeast(cluster, "2.52.0"):
		p.Auth = authToken
	}
	return p
}

func leavesAccountToProxy(cluster *rayv1.RayCluster) bool {
	account := cluster.Spec.HeadGroupSpec.Template.Spec.ServiceAccountName
	return account == "" || account == proxyAccountName(cluster)
}

// advice is what the author of a new cluster should know.
func advice(cluster *rayv1.RayCluster, p profile, oauth bool) (warnings []string) {
	warnIf := func(condition bool, text string) {
		if condition {
			warnings = append(warnings, text)
		}
	}
	const closed = "; only NetworkPolicies close the dashboard"
	recent := rayAtLeast(cluster, "2.52.0")
	warnIf(p.Auth == authNone && !recent, "no token auth, as spec.rayVersion is not 2.52.0 or later"+closed)
	warnIf(p.Auth == authNone && recent, "no token auth, as KubeRay's CRD is too old to keep spec.authOptions"+closed)
	warnIf(hasToken(cluster, p) && !rayAtLeast(cluster, "2.54.0"), "before Ray 2.54 the node agent may ignore the token; only NetworkPolicies close its port")
	warnIf(oauth && !leavesAccountToProxy(cluster), "no OpenShift login, as its proxy cannot use the head's own serviceAccountName")
	for g := range groups(cluster) {
		warnIf(g.pod.HostNetwork, g.path.Child("hostNetwork").String()+" puts the pods beyond NetworkPolicies")
	}
	kind := cluster.Spec.HeadGroupSpec.ServiceType
	if service := cluster.Spec.HeadGroupSpec.HeadService; service != nil {
		kind = cmp.Or(service.Spec.Type, kind)
	}
	warnIf(kind == corev1.ServiceTypeNodePort || kind == corev1.ServiceTypeLoadBalancer, "NetworkPolicies block most of what comes through a head Service of type "+string(kind))
	return warnings
}

func chooseTLS(cluster *rayv1.RayCluster, cfg *KubeRayConfiguration) tlsKind {
	if usesKubeRayTLS(cluster) {
		return tlsKubeRay
	}
	// A restored or copied cluster brings our variables along with our container.
	if _, ours := findIssuer(&cluster.Spec.HeadGroupSpec.Template.Spec); ours {
		return tlsKeelson
	}
	for g := range groups(cluster) {
		if len(g.pod.Containers) > 0 && utils.EnvVarExists(utils.RAY_USE_TLS, g.ray().Env) {
			return tlsUser
		}
	}
	if cfg.MTLSEnabled {
		return tlsKeelson
	}
	return tlsNone
}

func usesKubeRayTLS(cluster *rayv1.RayCluster) bool {
	return cluster.Spec.TLSOptions != nil && ptr.Deref(cluster.Spec.TLSOptions.Enabled, false)
}

func rayAtLeast(cluster *rayv1.RayCluster, least string) bool {
	have, err := version.ParseGeneric(cluster.Spec.RayVersion)
	return err == nil && have.AtLeast(version.MustParseGeneric(least))
}

func setsOther(env []corev1.EnvVar, name, value string) bool {
	return slices.ContainsFunc(env, func(e corev1.EnvVar) bool { return e.Name == name && e.Value != value })
}

// runsElsewhere is true when KubeRay makes no pods for the cluster here.
func runsElsewhere(cluster *rayv1.RayCluster) bool {
	return ptr.Deref(cluster.Spec.ManagedBy, "") == "kueue.x-k8s.io/multikueue"
}
