package profile

import (
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/ray/settings"
)

// ValidateCreate returns the reasons to refuse a new cluster.
func ValidateCreate(cluster *rayv1.RayCluster, prof Profile, cfg *settings.Config) field.ErrorList {
	if errs := ValidateStructure(cluster); len(errs) > 0 {
		return errs
	}
	errs := validateAgainstProfile(cluster, prof, prof.Auth == AuthToken)
	if cfg.RequireToken && prof.Auth == AuthNone && cfg.LayersIn(cluster.Namespace).Token {
		errs = append(errs, field.Invalid(field.NewPath("spec", "rayVersion"), cluster.Spec.RayVersion,
			"token auth is required, and needs Ray 2.52.0 and a KubeRay CRD with authOptions"))
	}
	return errs
}

// ValidateUpdate returns the reasons to refuse an update: it would defeat the stored profile, or the running pods
// could not follow it.
func ValidateUpdate(cluster, old *rayv1.RayCluster, prof Profile) field.ErrorList {
	if errs := ValidateStructure(cluster); len(errs) > 0 {
		return errs
	}
	errs := validateAgainstProfile(cluster, prof, hasKubeRayToken(old, prof))
	if !KubeRayLimitsIngress(old) && KubeRayLimitsIngress(cluster) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "networkPolicy"),
			"KubeRay's policies can replace keelson's only in a new cluster, as KubeRay may refuse to make them"))
	}
	if prof.TLS == TLSKeelson && HeadServiceName(cluster) != HeadServiceName(old) {
		errs = append(errs, field.Forbidden(headServiceNamePath(), "the head's certificate is for the old name"))
	}
	return errs
}

// ValidateStructure finds what would make a cluster impossible to protect: an invalid name, or a group without a
// container. An Injector needs a cluster that passes.
func ValidateStructure(cluster *rayv1.RayCluster) field.ErrorList {
	errs := validateName(field.NewPath("metadata", "name"), cluster.Name)
	if service := cluster.Spec.HeadGroupSpec.HeadService; service != nil && service.Name != "" {
		errs = append(errs, validateName(headServiceNamePath(), service.Name)...)
	}
	for g := range Groups(cluster) {
		if len(g.Pod.Containers) == 0 {
			errs = append(errs, field.Required(g.path.Child("containers"), "the first container runs Ray"))
		}
	}
	return errs
}

// KubeRayLimitsIngress reports whether spec.networkPolicy makes KubeRay write ingress policies. keelson then writes
// none, because policies add up and its own could only widen KubeRay's.
func KubeRayLimitsIngress(cluster *rayv1.RayCluster) bool {
	policy := cluster.Spec.NetworkPolicy
	return policy != nil && ptr.Deref(policy.Mode, rayv1.NetworkPolicyDenyAll) != rayv1.NetworkPolicyDenyAllEgress
}

func headServiceNamePath() *field.Path {
	return field.NewPath("spec", "headGroupSpec", "headService", "metadata", "name")
}

func validateName(path *field.Path, name string) field.ErrorList {
	var errs field.ErrorList
	for _, cause := range validation.IsDNS1035Label(name) {
		errs = append(errs, field.Invalid(path, name, cause))
	}
	return errs
}

// validateAgainstProfile finds what would defeat the profile. withToken says whether the cluster must have
// spec.authOptions.
func validateAgainstProfile(cluster *rayv1.RayCluster, prof Profile, withToken bool) field.ErrorList {
	var errs field.ErrorList
	if withToken {
		errs = append(errs, validateToken(cluster, prof)...)
	}
	if prof.Auth == AuthOAuth {
		errs = append(errs, validateOAuth(cluster)...)
	}
	if !withToken && prof.Auth != AuthUser && ptr.Deref(cluster.Spec.HeadGroupSpec.EnableIngress, false) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "headGroupSpec", "enableIngress"),
			"it would publish a dashboard that has no token auth"))
	}
	if usesKubeRayTLS(cluster) != (prof.TLS == TLSKubeRay) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "tlsOptions"),
			"the source of TLS is fixed when the cluster is created"))
	}
	for g := range Groups(cluster) {
		errs = append(errs, validateEnv(g, prof, withToken)...)
		if prof.TLS == TLSKeelson {
			errs = append(errs, validateCAKeyIsPrivate(g, CASecretName(cluster))...)
		}
	}
	if options := cluster.Spec.AutoscalerOptions; options != nil {
		errs = append(errs, forbidCAMount(field.NewPath("spec", "autoscalerOptions"), options.VolumeMounts)...)
	}
	return errs
}

func validateToken(cluster *rayv1.RayCluster, prof Profile) field.ErrorList {
	var errs field.ErrorList
	if options := cluster.Spec.AuthOptions; options != nil && options.Mode == rayv1.AuthModeDisabled {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "authOptions", "mode"),
			"only keelson's administrator can exempt a namespace from token auth"))
	}
	// An update that has no version at all is fine, because the patch puts the stored one back.
	if rayVersion(cluster) != "" && !rayAtLeast(cluster, firstVersionWithToken) {
		errs = append(errs, field.Invalid(field.NewPath("spec", "rayVersion"), cluster.Spec.RayVersion,
			"the cluster has token auth, which needs 2.52.0 or later"))
	}
	// A rayVersion that keelson copied from an earlier image says nothing about the present one.
	inImage := imageVersion(cluster)
	if slices.Contains(prof.Added, versionField) && inImage != "" && !versionAtLeast(inImage, firstVersionWithToken) {
		head := Head(cluster)
		errs = append(errs, field.Invalid(head.path.Child("containers").Index(0).Child("image"), head.rayContainer().Image,
			"the cluster has token auth, which needs Ray 2.52.0 or later"))
	}
	return errs
}

func validateOAuth(cluster *rayv1.RayCluster) field.ErrorList {
	var errs field.ErrorList
	head := Head(cluster)
	if !headCanUseProxyAccount(cluster) {
		errs = append(errs, field.Forbidden(head.path.Child("serviceAccountName"), "the OAuth proxy needs its own account"))
	}
	if head.rayContainer().Name == ProxyName {
		errs = append(errs, field.Forbidden(head.path.Child("containers").Index(0).Child("name"),
			"the first container runs Ray, and this name is the OAuth proxy's"))
	}
	return errs
}

func validateEnv(g Group, prof Profile, withToken bool) field.ErrorList {
	var errs field.ErrorList
	env := g.rayContainer().Env
	path := g.path.Child("containers").Index(0).Child("env")
	if withToken && setsOtherAuthMode(env) {
		errs = append(errs, field.Forbidden(path, "RAY_AUTH_MODE would switch off the cluster's token auth"))
	}
	if prof.Auth == AuthUser && !setsTokenMode(env) {
		errs = append(errs, field.Required(path,
			"RAY_AUTH_MODE must be token in every group, as the cluster brings a token that KubeRay cannot be told of"))
	}
	if prof.TLS == TLSUser && !enablesTLS(env) {
		errs = append(errs, field.Required(path,
			utils.RAY_USE_TLS+" must be 1 in every group, or left out of all so that keelson sets up TLS"))
	}
	return errs
}

// validateCAKeyIsPrivate makes sure that only keelson's init container can read the CA key.
func validateCAKeyIsPrivate(g Group, caSecret string) field.ErrorList {
	var errs field.ErrorList
	check := func(list string, containers []corev1.Container) {
		for i, container := range containers {
			if container.Name != issuerName {
				errs = append(errs, forbidCAMount(g.path.Child(list).Index(i), container.VolumeMounts)...)
			}
		}
	}
	check("initContainers", g.Pod.InitContainers)
	check("containers", g.Pod.Containers)
	if usesSecretOutsideCAVolume(*g.Pod, caSecret) {
		errs = append(errs, field.Forbidden(g.path, "only "+issuerName+" may read Secret "+caSecret+", which holds the CA key"))
	}
	return errs
}

func forbidCAMount(container *field.Path, mounts []corev1.VolumeMount) field.ErrorList {
	if !slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return m.Name == caVolume }) {
		return nil
	}
	const cause = "only " + issuerName + " may mount " + caVolume + ", which holds the CA key"
	return field.ErrorList{field.Forbidden(container.Child("volumeMounts"), cause)}
}

func usesSecretOutsideCAVolume(pod corev1.PodSpec, secret string) bool {
	pod.Volumes = slices.DeleteFunc(slices.Clone(pod.Volumes), func(v corev1.Volume) bool { return v.Name == caVolume })
	found := false
	podutil.VisitPodSecretNames(&corev1.Pod{Spec: pod}, func(name string) (keepGoing bool) {
		found = found || name == secret
		return !found
	})
	return found
}
