package ray

import (
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// mutate returns the patch that gives cluster its profile. On an update, old is
// the stored cluster, and what was injected there is kept as it is.
func mutate(cluster, old *rayv1.RayCluster, prof profile, cfg *KubeRayConfiguration) patch {
	var p patch
	if cluster.Annotations == nil {
		set(&p, "/metadata/annotations", map[string]string{ProfileAnnotation: prof.String()})
	} else if cluster.Annotations[ProfileAnnotation] != prof.String() {
		set(&p, "/metadata/annotations/"+pointer(strings.ReplaceAll(ProfileAnnotation, "/", "~1")), prof.String())
	}
	if prof.Auth == authToken {
		p.token(cluster)
	}
	if prof.TLS == tlsKeelson {
		p.mutualTLS(cluster, old, cfg)
	}
	return p
}

func (p *patch) token(cluster *rayv1.RayCluster) {
	options := ptr.Deref(cluster.Spec.AuthOptions, rayv1.AuthOptions{})
	switch {
	case options.Mode == rayv1.AuthModeToken:
		return
	case cluster.Spec.AuthOptions == nil:
		set(p, "/spec/authOptions", rayv1.AuthOptions{Mode: rayv1.AuthModeToken})
	default:
		set(p, "/spec/authOptions/mode", rayv1.AuthModeToken)
	}
	// KubeRay built a RayJob's sidecar submitter before the cluster had a token.
	for i, container := range cluster.Spec.HeadGroupSpec.Template.Spec.Containers {
		if i > 0 && container.Name == utils.SubmitterContainerName {
			p.env(pointer("/spec/headGroupSpec/template/spec/containers").index(i), container.Env,
				corev1.EnvVar{Name: utils.RAY_AUTH_MODE_ENV_VAR, Value: string(rayv1.AuthModeToken)},
				corev1.EnvVar{Name: utils.RAY_AUTH_TOKEN_ENV_VAR, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
					LocalObjectReference: corev1.LocalObjectReference{Name: tokenSecretName(cluster)},
					Key:                  utils.RAY_AUTH_TOKEN_SECRET_KEY,
				}}})
		}
	}
}

func (p *patch) mutualTLS(cluster, old *rayv1.RayCluster, cfg *KubeRayConfiguration) {
	for g := range groups(cluster) {
		upsert(p, g.pointer+"/initContainers", "0", g.pod.InitContainers,
			func(c corev1.Container) string { return c.Name }, issuerFor(cluster, old, g, cfg))
		upsert(p, g.pointer+"/volumes", "-", g.pod.Volumes,
			func(v corev1.Volume) string { return v.Name }, tlsVolumes(cluster)...)
		p.env(g.pointer+"/containers/0", g.ray().Env, tlsEnv()...)
		p.mount(g.pointer+"/containers/0", g.ray().VolumeMounts, tlsMount())
	}
	// The autoscaler inherits nothing from the Ray container.
	switch options := cluster.Spec.AutoscalerOptions; {
	case !ptr.Deref(cluster.Spec.EnableInTreeAutoscaling, false):
	case options == nil:
		set(p, "/spec/autoscalerOptions", rayv1.AutoscalerOptions{Env: tlsEnv(), VolumeMounts: []corev1.VolumeMount{tlsMount()}})
	default:
		p.env("/spec/autoscalerOptions", options.Env, tlsEnv()...)
		p.mount("/spec/autoscalerOptions", options.VolumeMounts, tlsMount())
	}
}

// issuerFor prefers the stored container, since KubeRay may replace every pod
// when a template changes. A new group gets the image that the others have.
func issuerFor(cluster, old *rayv1.RayCluster, g group, cfg *KubeRayConfiguration) corev1.Container {
	image := cfg.InitImage
	if old != nil {
		for before := range groups(old) {
			if stored, ok := findIssuer(before.pod); ok {
				if before.head == g.head && before.name == g.name {
					return stored
				}
				image = stored.Image
			}
		}
	}
	var hosts []string
	if g.head {
		hosts = headHosts(cluster, cfg.ClusterDomain)
	}
	return issuer(image, g.pod, hosts)
}
