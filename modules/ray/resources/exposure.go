package resources

import (
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// Exposure says which of a cluster's endpoints keelson publishes, and how.
type Exposure struct {
	Dashboard bool
	Client    bool
	// Routes says that the endpoints get OpenShift's Routes instead of Ingresses.
	Routes bool
}

// ExposureOf publishes only endpoints that authenticate their clients.
func ExposureOf(cluster *rayv1.RayCluster, prof profile.Profile, cfg *settings.Config) Exposure {
	if prof.Domain == "" || prof.Domain != cfg.IngressDomain {
		return Exposure{}
	}
	// Where admission does not enforce, anyone can write a profile. So the spec must have what the profile claims.
	injector := profile.Injector{Cluster: cluster, Profile: prof, Config: cfg}
	if len(profile.ValidateStructure(cluster)) > 0 || len(injector.Missing()) > 0 {
		return Exposure{}
	}
	behindLogin := prof.Auth == profile.AuthOAuth
	ingressHasTLS := cfg.Ingress.TLSSecretName != "" || cfg.Ingress.UseDefaultCertificate
	behindToken := profile.RequiresToken(cluster, prof) && ingressHasTLS && !KubeRayIngressEnabled(cluster, prof)
	return Exposure{
		Dashboard: behindLogin || behindToken,
		Client:    prof.TLS == profile.TLSKeelson,
		Routes:    behindLogin,
	}
}

// KubeRayIngressEnabled reports whether KubeRay makes the Ingress of a dashboard that has a token.
func KubeRayIngressEnabled(cluster *rayv1.RayCluster, prof profile.Profile) bool {
	return profile.RequiresToken(cluster, prof) && ptr.Deref(cluster.Spec.HeadGroupSpec.EnableIngress, false)
}
