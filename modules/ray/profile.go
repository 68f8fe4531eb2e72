package ray

import (
	"encoding/json"
	"slices"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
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
	// InPods says that containers, volumes and variables are added to each pod as it is created, and not to the spec.
	InPods bool `json:"inPods,omitempty"`
	// Added lists the fields for token auth that the author left out.
	Added []string `json:"added,omitempty"`
}

type (
	authKind string
	tlsKind  string
)

const (
	authToken authKind = "token"
	authOAuth authKind = "oauth"
	// authUser is a token that the author has set up in a way that KubeRay's authOptions cannot express.
	authUser authKind = "user"
	authNone authKind = "none"

	tlsKeelson tlsKind = "keelson"
	tlsKubeRay tlsKind = "kuberay"
	tlsUser    tlsKind = "user"
	tlsNone    tlsKind = "none"
)

func (p profile) String() string {
	text, _ := json.Marshal(p) // strings always encode
	return string(text)
}

// storedProfile is false for a cluster that predates keelson.
func storedProfile(cluster *rayv1.RayCluster) (p profile, ok bool) {
	err := json.Unmarshal([]byte(cluster.Annotations[ProfileAnnotation]), &p)
	return p, err == nil
}

// decideProfile goes by what the cluster can do. What its author would like to switch off is checkProfile's to refuse.
func decideProfile(cluster *rayv1.RayCluster, cfg *KubeRayConfiguration, oauth bool, crd crdFields) profile {
	wanted := layersIn(cfg, cluster.Namespace)
	p := profile{Auth: chooseAuth(cluster, wanted, oauth, crd), TLS: chooseTLS(cluster, wanted), Domain: cfg.IngressDomain}
	// The API server calls us again after other webhooks, when what we added can no longer be told from the author's.
	earlier, _ := storedProfile(cluster)
	p.InPods = earlier.InPods
	if p.Auth != authToken {
		return p
	}
	secret := ownTokenSecret(cluster)
	for field, missing := range map[string]bool{
		modeField:    !utils.IsAuthEnabled(&cluster.Spec),
		versionField: cluster.Spec.RayVersion == "",
		secretField:  secret != "" && crd.secretName && namedTokenSecret(cluster) == "" && !utils.IsK8sAuthEnabled(cluster.Spec.AuthOptions),
	} {
		if missing || slices.Contains(earlier.Added, field) {
			p.Added = append(p.Added, field)
		}
	}
	slices.Sort(p.Added)
	return p
}

func chooseAuth(cluster *rayv1.RayCluster, wanted layers, oauth bool, crd crdFields) authKind {
	asked := utils.IsAuthEnabled(&cluster.Spec)
	_, own := ownToken(cluster)
	demanded := own && everyGroupDemandsToken(cluster)
	switch {
	case oauth && !asked && !own && leavesAccountToProxy(cluster):
		return authOAuth
	case !rayAtLeast(cluster, "2.52.0"):
		return authNone
	case !wanted.token && !asked && !demanded:
		return authNone
	case own && (!crd.authOptions || !asked && !kubeRayCanShare(cluster, crd)):
		return authUser
	case crd.authOptions:
		return authToken
	default:
		return authNone
	}
}

func everyGroupDemandsToken(cluster *rayv1.RayCluster) bool {
	for g := range groups(cluster) {
		if len(g.pod.Containers) == 0 || !demandsTokenByEnv(g.ray().Env) {
			return false
		}
	}
	return true
}

func demandsTokenByEnv(env []corev1.EnvVar) bool {
	return utils.EnvVarExists(utils.RAY_AUTH_MODE_ENV_VAR, env) && !setsOther(env, utils.RAY_AUTH_MODE_ENV_VAR, string(rayv1.AuthModeToken))
}

func leavesAccountToProxy(cluster *rayv1.RayCluster) bool {
	account := cluster.Spec.HeadGroupSpec.Template.Spec.ServiceAccountName
	return account == "" || account == proxyAccountName(cluster)
}

func chooseTLS(cluster *rayv1.RayCluster, wanted layers) tlsKind {
	if usesKubeRayTLS(cluster) {
		return tlsKubeRay
	}
	// A restored or copied cluster brings our variables along with our container.
	if _, ours := findIssuer(&cluster.Spec.HeadGroupSpec.Template.Spec); ours {
		return tlsKeelson
	}
	mentioned, enabled := false, false
	for g := range groups(cluster) {
		if len(g.pod.Containers) > 0 {
			mentioned = mentioned || utils.EnvVarExists(utils.RAY_USE_TLS, g.ray().Env)
			enabled = enabled || enablesTLS(g.ray().Env)
		}
	}
	switch {
	case enabled || mentioned && wanted.mTLS:
		return tlsUser
	case wanted.mTLS:
		return tlsKeelson
	default:
		return tlsNone
	}
}

func usesKubeRayTLS(cluster *rayv1.RayCluster) bool {
	return cluster.Spec.TLSOptions != nil && ptr.Deref(cluster.Spec.TLSOptions.Enabled, false)
}

func setsOther(env []corev1.EnvVar, name, value string) bool {
	return slices.ContainsFunc(env, func(e corev1.EnvVar) bool { return e.Name == name && e.Value != value })
}

// runsElsewhere is true when KubeRay makes no pods for the cluster here.
func runsElsewhere(cluster *rayv1.RayCluster) bool {
	return ptr.Deref(cluster.Spec.ManagedBy, "") == "kueue.x-k8s.io/multikueue"
}

// needsPodInjection reports whether a patch of the spec would add items to the author's own lists. GitOps tools overlook
// a field that they did not write, but take such an item for drift, and apply the cluster again without end.
func needsPodInjection(cluster *rayv1.RayCluster, specPatch patch, cfg *KubeRayConfiguration) bool {
	// They compare a RayJob or RayService, and not the cluster that it makes.
	if kind, _ := origin(cluster); !cfg.PodInjection || kind == utils.RayJobCRD || kind == utils.RayServiceCRD {
		return false
	}
	for _, op := range specPatch {
		if op.Operation == "add" && (strings.HasSuffix(op.Path, "/-") || strings.HasSuffix(op.Path, "/0")) {
			return true
		}
	}
	return false
}

// survivesTemplateChange is false where KubeRay or Kueue answers a changed template by replacing every pod.
func survivesTemplateChange(cluster *rayv1.RayCluster) bool {
	strategy := ptr.Deref(cluster.Spec.UpgradeStrategy, rayv1.RayClusterUpgradeStrategy{})
	return ptr.Deref(strategy.Type, "") != rayv1.RayClusterRecreate && cluster.Labels["kueue.x-k8s.io/queue-name"] == ""
}
