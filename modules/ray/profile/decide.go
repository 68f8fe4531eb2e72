package profile

import (
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"

	"github.com/keelson-io/keelson/modules/ray/settings"
)

// CRDFields says which fields the installed RayCluster CRD has. A webhook cannot tell that from a request, because
// the API server drops unknown fields only after the last mutating webhook.
type CRDFields struct {
	// AuthOptions is spec.authOptions, which KubeRay has had since 1.5.1.
	AuthOptions bool
	// SecretName is spec.authOptions.secretName, which KubeRay has had since 1.6.
	SecretName bool
}

// Capabilities is what the Kubernetes cluster offers a new RayCluster.
type Capabilities struct {
	CRD CRDFields
	// OAuth says that dashboards are put behind OpenShift's login.
	OAuth bool
}

// Decide chooses the profile of a new cluster from what the cluster is able to do. It ignores an author's attempt
// to switch a layer off, which ValidateCreate refuses.
func Decide(cluster *rayv1.RayCluster, cfg *settings.Config, available Capabilities) Profile {
	wanted := cfg.LayersIn(cluster.Namespace)
	// The API server may call the webhook again after other webhooks. By then, only the annotation from the first
	// call tells keelson's additions from the author's fields.
	firstCall, _ := Stored(cluster)
	prof := Profile{
		Auth:   chooseAuth(cluster, wanted, available),
		TLS:    chooseTLS(cluster, wanted),
		Domain: cfg.IngressDomain,
		InPods: firstCall.InPods,
	}
	if prof.Auth == AuthToken {
		prof.Added = addedFields(cluster, available.CRD, firstCall.Added)
	}
	return prof
}

// addedFields lists, in alphabetical order, the fields that keelson must set for token auth or has set already.
func addedFields(cluster *rayv1.RayCluster, crd CRDFields, alreadyAdded []string) []string {
	canNameSecret := crd.SecretName && namedTokenSecret(cluster) == "" && !usesKubernetesAuth(cluster)
	missing := map[string]bool{
		modeField:    !utils.IsAuthEnabled(&cluster.Spec),
		secretField:  canNameSecret && ownTokenSecret(cluster) != "",
		versionField: cluster.Spec.RayVersion == "",
	}
	var added []string
	for name, isMissing := range missing {
		if isMissing || slices.Contains(alreadyAdded, name) {
			added = append(added, name)
		}
	}
	slices.Sort(added)
	return added
}

func chooseAuth(cluster *rayv1.RayCluster, wanted settings.Layers, available Capabilities) Auth {
	setsAuthOptions := utils.IsAuthEnabled(&cluster.Spec)
	_, hasOwnToken := OwnToken(cluster)
	authorWantsToken := setsAuthOptions || (hasOwnToken && EveryGroupSetsTokenMode(cluster))

	switch {
	case available.OAuth && !setsAuthOptions && !hasOwnToken && headCanUseProxyAccount(cluster):
		return AuthOAuth
	case !rayAtLeast(cluster, firstVersionWithToken):
		return AuthNone
	case !wanted.Token && !authorWantsToken:
		return AuthNone
	case hasOwnToken && !available.CRD.AuthOptions:
		return AuthUser
	case hasOwnToken && !setsAuthOptions && !kubeRayCanUseOwnToken(cluster, available.CRD):
		return AuthUser
	case available.CRD.AuthOptions:
		return AuthToken
	default:
		return AuthNone
	}
}

func chooseTLS(cluster *rayv1.RayCluster, wanted settings.Layers) TLS {
	if usesKubeRayTLS(cluster) {
		return TLSKubeRay
	}
	// A restored or copied cluster has keelson's variables, which must not be taken for the author's.
	if _, found := findIssuer(Head(cluster).Pod); found {
		return TLSKeelson
	}
	var setsVariable, enabled bool
	for g := range Groups(cluster) {
		if len(g.Pod.Containers) == 0 {
			continue
		}
		env := g.rayContainer().Env
		setsVariable = setsVariable || utils.EnvVarExists(utils.RAY_USE_TLS, env)
		enabled = enabled || enablesTLS(env)
	}
	switch {
	case enabled:
		return TLSUser
	case !wanted.MTLS:
		return TLSNone
	case setsVariable:
		// The author switches TLS off where it is required. ValidateCreate refuses that under this profile.
		return TLSUser
	default:
		return TLSKeelson
	}
}
