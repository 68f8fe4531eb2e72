package profile

import (
	"cmp"
	"fmt"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/keelson-io/keelson/modules/ray/settings"
)

// WarningInput is what a cluster's warnings depend on, besides its spec and the settings.
type WarningInput struct {
	// OAuth says that dashboards are put behind OpenShift's login.
	OAuth bool
	// CRDLacksAuthOptions says that the RayCluster CRD is known to have no spec.authOptions.
	CRDLacksAuthOptions bool
	// TokenSecretLacksKey says that a Secret already has the name that KubeRay uses for the token, but holds no token.
	TokenSecretLacksKey bool
}

// Warnings returns what the author of a protected cluster should know.
func Warnings(cluster *rayv1.RayCluster, prof Profile, cfg *settings.Config, in WarningInput) []string {
	var warnings []string
	warn := func(format string, args ...any) {
		warnings = append(warnings, fmt.Sprintf(format, args...))
	}

	if prof.Auth == AuthNone && !utils.IsAuthEnabled(&cluster.Spec) && cfg.LayersIn(cluster.Namespace).Token {
		warn("no token auth, as %s; only NetworkPolicies close the dashboard", whyNoToken(cluster, in))
	}
	isOldRay := rayBefore(cluster, firstVersionWithAgentToken)
	if isOldRay && RequiresToken(cluster, prof) {
		warn("before Ray 2.54 the node agent may ignore the token; only NetworkPolicies close its port")
		warn(`with token auth, "ray logs" gets a 401 on Ray 2.52; move to Ray 2.58`)
	}
	if isOldRay && rayAtLeast(cluster, firstVersionWithToken) && prof.TLS != TLSNone {
		warn("with TLS, Ray 2.52 exports only a third of its metrics; move to Ray 2.58")
	}
	if prof.Auth == AuthUser {
		warn("KubeRay cannot be told of the cluster's own token, so its autoscaler, operator and submitters send none")
	}
	if hasTwoTokens(cluster) {
		warn("Ray takes its token from env, but KubeRay's autoscaler and submitters send that of Secret %s; use only one",
			TokenSecretName(cluster))
	}
	if in.TokenSecretLacksKey {
		warn("Secret %s has no key %s, so the pods cannot start; add it, or name another in spec.authOptions.secretName",
			TokenSecretName(cluster), utils.RAY_AUTH_TOKEN_SECRET_KEY)
	}
	if in.OAuth && !headCanUseProxyAccount(cluster) {
		warn("no OpenShift login, as its proxy cannot use the head's own serviceAccountName")
	}
	for g := range Groups(cluster) {
		if g.Pod.HostNetwork {
			warn("%s puts the pods beyond NetworkPolicies", g.path.Child("hostNetwork"))
		}
		if prof.TLS == TLSKeelson && g.advertisesUnknownName() {
			warn("node-ip-address %q cannot be put in the certificate, so Ray will hang; "+
				"only its first label may vary, before a fixed domain", g.startParams[nodeAddressParam])
		}
	}
	if kind := headServiceType(cluster); kind == corev1.ServiceTypeNodePort || kind == corev1.ServiceTypeLoadBalancer {
		warn("NetworkPolicies block most of what comes through a head Service of type %s", kind)
	}
	return warnings
}

func whyNoToken(cluster *rayv1.RayCluster, in WarningInput) string {
	switch {
	case !rayAtLeast(cluster, firstVersionWithToken):
		return "neither spec.rayVersion nor the tag of an official image is 2.52.0 or later"
	case in.CRDLacksAuthOptions:
		return "KubeRay's CRD is too old to keep spec.authOptions"
	default:
		return "that is decided when a cluster is created, whatever rayVersion it gets later. Create it again"
	}
}

func headServiceType(cluster *rayv1.RayCluster) corev1.ServiceType {
	head := &cluster.Spec.HeadGroupSpec
	if head.HeadService == nil {
		return head.ServiceType
	}
	return cmp.Or(head.HeadService.Spec.Type, head.ServiceType)
}

// NotEnforcedWarning tells the author of a cluster in one of warnNamespaces what keelson would do with it.
func NotEnforcedWarning(cluster *rayv1.RayCluster, cfg *settings.Config, available Capabilities) string {
	const lead = "this cluster is not protected. Once keelson enforces in this namespace, it will "
	prof := Decide(cluster, cfg, available)
	if cluster.Name == "" {
		cluster = cluster.DeepCopy()
		cluster.Name = names.SimpleNameGenerator.GenerateName(cluster.GenerateName)
	}
	if errs := ValidateCreate(cluster, prof, cfg); len(errs) > 0 {
		return lead + "refuse it: " + errs.ToAggregate().Error()
	}
	return lead + fmt.Sprintf("give it NetworkPolicies, auth %q and TLS %q", prof.Auth, prof.TLS)
}
