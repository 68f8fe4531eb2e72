package ray

import (
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
)

// checkNew finds why a new cluster is refused.
func checkNew(cluster *rayv1.RayCluster, prof profile, cfg *KubeRayConfiguration) field.ErrorList {
	if errs := checkShape(cluster); len(errs) > 0 {
		return errs
	}
	errs := checkProfile(cluster, prof, prof.Auth == authToken)
	if cfg.RequireToken && prof.Auth == authNone && layersIn(cfg, cluster.Namespace).token {
		errs = append(errs, field.Invalid(field.NewPath("spec", "rayVersion"), cluster.Spec.RayVersion, "token auth is required, and needs Ray 2.52.0 and a KubeRay CRD with authOptions"))
	}
	return errs
}

// checkShape finds what would make a cluster impossible to protect.
func checkShape(cluster *rayv1.RayCluster) (errs field.ErrorList) {
	name := func(path *field.Path, value string) {
		for _, cause := range validation.IsDNS1035Label(value) {
			errs = append(errs, field.Invalid(path, value, cause))
		}
	}
	name(field.NewPath("metadata", "name"), cluster.Name)
	if service := cluster.Spec.HeadGroupSpec.HeadService; service != nil && service.Name != "" {
		name(field.NewPath("spec", "headGroupSpec", "headService", "metadata", "name"), service.Name)
	}
	for g := range groups(cluster) {
		if len(g.pod.Containers) == 0 {
			errs = append(errs, field.Required(g.path.Child("containers"), "the first container runs Ray"))
		}
	}
	return errs
}

// checkProfile finds what would defeat a cluster's profile. token says whether it is to have one.
func checkProfile(cluster *rayv1.RayCluster, prof profile, token bool) (errs field.ErrorList) {
	head := field.NewPath("spec", "headGroupSpec", "template", "spec")
	if options := cluster.Spec.AuthOptions; token && options != nil && options.Mode == rayv1.AuthModeDisabled {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "authOptions", "mode"), "only keelson's administrator can exempt a namespace from token auth"))
	}
	// Without any version, the stored one is put back.
	if token && rayVersion(cluster) != "" && !rayAtLeast(cluster, "2.52.0") {
		errs = append(errs, field.Invalid(field.NewPath("spec", "rayVersion"), cluster.Spec.RayVersion, "the cluster has token auth, which needs 2.52.0 or later"))
	}
	// The version that keelson wrote says nothing of a later image.
	if tag := imageVersion(cluster); token && slices.Contains(prof.Added, versionField) && tag != "" && !atLeast(tag, "2.52.0") {
		errs = append(errs, field.Invalid(head.Child("containers").Index(0).Child("image"),
			cluster.Spec.HeadGroupSpec.Template.Spec.Containers[0].Image, "the cluster has token auth, which needs Ray 2.52.0 or later"))
	}
	if prof.Auth == authOAuth && !leavesAccountToProxy(cluster) {
		errs = append(errs, field.Forbidden(head.Child("serviceAccountName"), "the OAuth proxy needs its own account"))
	}
	if prof.Auth == authOAuth && cluster.Spec.HeadGroupSpec.Template.Spec.Containers[0].Name == proxyName {
		errs = append(errs, field.Forbidden(head.Child("containers").Index(0).Child("name"), "the first container runs Ray, and this name is the OAuth proxy's"))
	}
	if !token && prof.Auth != authUser && ptr.Deref(cluster.Spec.HeadGroupSpec.EnableIngress, false) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "headGroupSpec", "enableIngress"),
			"it would publish a dashboard that has no token auth"))
	}
	if usesKubeRayTLS(cluster) != (prof.TLS == tlsKubeRay) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "tlsOptions"), "the source of TLS is fixed when the cluster is created"))
	}
	for g := range groups(cluster) {
		env, path := g.ray().Env, g.path.Child("containers").Index(0).Child("env")
		if token && setsOther(env, utils.RAY_AUTH_MODE_ENV_VAR, string(rayv1.AuthModeToken)) {
			errs = append(errs, field.Forbidden(path, utils.RAY_AUTH_MODE_ENV_VAR+" would switch off the cluster's token auth"))
		}
		if prof.Auth == authUser && !demandsTokenByEnv(env) {
			errs = append(errs, field.Required(path, utils.RAY_AUTH_MODE_ENV_VAR+" must be token in every group, as the cluster brings a token that KubeRay cannot be told of"))
		}
		if prof.TLS == tlsUser && !enablesTLS(env) {
			errs = append(errs, field.Required(path, utils.RAY_USE_TLS+" must be 1 in every group, or left out of all so that keelson sets up TLS"))
		}
		if prof.TLS == tlsKeelson {
			errs = append(errs, checkCAMounts(g.path.Child("initContainers"), g.pod.InitContainers)...)
			errs = append(errs, checkCAMounts(g.path.Child("containers"), g.pod.Containers)...)
			if namesSecret(*g.pod, caSecretName(cluster)) {
				errs = append(errs, field.Forbidden(g.path, "only "+issuerName+" may read Secret "+caSecretName(cluster)+", which holds the CA key"))
			}
		}
	}
	if options := cluster.Spec.AutoscalerOptions; options != nil && mountsCA(options.VolumeMounts) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "autoscalerOptions", "volumeMounts"), caMountCause))
	}
	return errs
}

// checkChange finds the updates that running pods could not follow.
func checkChange(cluster, old *rayv1.RayCluster, prof profile) (errs field.ErrorList) {
	if wantsPolicies(old) && !wantsPolicies(cluster) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "networkPolicy"),
			"KubeRay's policies can replace keelson's only in a new cluster, as KubeRay may refuse to make them"))
	}
	if prof.TLS == tlsKeelson && headService(cluster) != headService(old) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "headGroupSpec", "headService", "metadata", "name"), "the head's certificate is for the old name"))
	}
	return errs
}

// namesSecret looks everywhere but in our own volume.
func namesSecret(pod corev1.PodSpec, secret string) (found bool) {
	pod.Volumes = slices.DeleteFunc(slices.Clone(pod.Volumes), func(v corev1.Volume) bool { return v.Name == caVolume })
	podutil.VisitPodSecretNames(&corev1.Pod{Spec: pod}, func(name string) bool {
		found = found || name == secret
		return true
	})
	return found
}

func enablesTLS(env []corev1.EnvVar) bool {
	return utils.EnvVarExists(utils.RAY_USE_TLS, env) && !slices.ContainsFunc(env, func(e corev1.EnvVar) bool {
		return e.Name == utils.RAY_USE_TLS && e.Value != "1" && e.Value != "true"
	})
}

const caMountCause = "only " + issuerName + " may mount " + caVolume + ", which holds the CA key"

func checkCAMounts(path *field.Path, containers []corev1.Container) (errs field.ErrorList) {
	for i, c := range containers {
		if c.Name != issuerName && mountsCA(c.VolumeMounts) {
			errs = append(errs, field.Forbidden(path.Index(i).Child("volumeMounts"), caMountCause))
		}
	}
	return errs
}

func mountsCA(mounts []corev1.VolumeMount) bool {
	return slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return m.Name == caVolume })
}
