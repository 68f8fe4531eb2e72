package ray

import (
	"slices"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// mutate returns the patch that gives cluster its profile. On an update, old is
// the stored cluster, and what was injected there is kept as it is. token is false
// for a cluster that has lost its authOptions to an older CRD.
func mutate(cluster, old *rayv1.RayCluster, prof profile, token bool, cfg *KubeRayConfiguration) patch {
	var p patch
	if cluster.Annotations == nil {
		set(&p, "/metadata/annotations", map[string]string{ProfileAnnotation: prof.String()})
	} else if cluster.Annotations[ProfileAnnotation] != prof.String() {
		set(&p, "/metadata/annotations/"+pointer(strings.ReplaceAll(ProfileAnnotation, "/", "~1")), prof.String())
	}
	if prof.Auth == authToken && token {
		p.token(cluster)
	}
	if prof.TLS == tlsKeelson {
		p.mutualTLS(cluster, old, prof, cfg)
	}
	if prof.Auth == authOAuth {
		p.oauth(cluster, old, cfg)
	}
	for g := range groups(cluster) {
		var volumes []corev1.Volume
		if prof.TLS == tlsKeelson {
			volumes = tlsVolumes(cluster)
		}
		if prof.Auth == authOAuth && g.head {
			volumes = append(volumes, proxyCertVolume(cluster))
		}
		if len(volumes) > 0 {
			upsert(&p, g.pointer+"/volumes", "-", g.pod.Volumes, func(v corev1.Volume) string { return v.Name }, volumes...)
			p.pullSecrets(g, old, cfg.ImagePullSecrets)
		}
	}
	return p
}

// pullSecrets gives a stored group only those that it had, so that an update refreshes nothing.
func (p *patch) pullSecrets(g group, old *rayv1.RayCluster, names []string) {
	var want []corev1.LocalObjectReference
	before, stored := g.in(old)
	for _, name := range names {
		if ref := (corev1.LocalObjectReference{Name: name}); !stored || slices.Contains(before.pod.ImagePullSecrets, ref) {
			want = append(want, ref)
		}
	}
	if len(want) > 0 {
		upsert(p, g.pointer+"/imagePullSecrets", "-", g.pod.ImagePullSecrets, func(r corev1.LocalObjectReference) string { return r.Name }, want...)
	}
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

func (p *patch) mutualTLS(cluster, old *rayv1.RayCluster, prof profile, cfg *KubeRayConfiguration) {
	for g := range groups(cluster) {
		upsert(p, g.pointer+"/initContainers", "0", g.pod.InitContainers,
			func(c corev1.Container) string { return c.Name }, issuerFor(cluster, old, g, prof, cfg))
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
func issuerFor(cluster, old *rayv1.RayCluster, g group, prof profile, cfg *KubeRayConfiguration) corev1.Container {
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
	if g.head && prof.Domain != "" {
		hosts = append(hosts, publicHost(clientPrefix, cluster, prof.Domain))
	}
	return issuer(image, g.pod, hosts)
}
