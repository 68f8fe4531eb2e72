package ray

import (
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
)

// withdraw returns the patch that takes our additions out of a cluster that is being created. Kueue's webhook runs after ours,
// and may only then hand the cluster to MultiKueue. Its copy is for the keelson of the cluster that runs it to protect.
func withdraw(cluster *rayv1.RayCluster, prof profile, cfg *KubeRayConfiguration) patch {
	var p patch
	p.removeEntry("/metadata/annotations", cluster.Annotations, ProfileAnnotation)
	p.withdrawToken(cluster, prof)
	if prof.Auth == authOAuth && cluster.Spec.HeadGroupSpec.Template.Spec.ServiceAccountName == proxyAccountName(cluster) {
		p.remove("/spec/headGroupSpec/template/spec/serviceAccountName")
	}
	for g := range groups(cluster) {
		p.removeEntry(g.pointer.parent()+"/metadata/labels", g.meta.Labels, injectLabel)
		if prof.InPods || len(g.pod.Containers) == 0 {
			continue
		}
		if prof.TLS == tlsKeelson {
			p.withdrawTLS(g.pointer+"/containers/0", g.ray().Env, g.ray().VolumeMounts)
			removeAll(&p, g.pointer+"/initContainers", g.pod.InitContainers, func(c corev1.Container) bool { return c.Name == issuerName })
		}
		proxied := prof.Auth == authOAuth && g.head
		removeAll(&p, g.pointer+"/containers", g.pod.Containers, func(c corev1.Container) bool { return proxied && c.Name == proxyName })
		removeAll(&p, g.pointer+"/volumes", g.pod.Volumes, func(v corev1.Volume) bool {
			return v.Name == caVolume || v.Name == tlsVolume || proxied && v.Name == proxyVolume
		})
		if prof.TLS == tlsKeelson || proxied {
			removeAll(&p, g.pointer+"/imagePullSecrets", g.pod.ImagePullSecrets, func(r corev1.LocalObjectReference) bool {
				return slices.Contains(cfg.ImagePullSecrets, r.Name)
			})
		}
	}
	if options := cluster.Spec.AutoscalerOptions; options != nil && prof.TLS == tlsKeelson && !prof.InPods {
		p.withdrawTLS("/spec/autoscalerOptions", options.Env, options.VolumeMounts)
	}
	return p
}

func (p *patch) withdrawToken(cluster *rayv1.RayCluster, prof profile) {
	if slices.Contains(prof.Added, versionField) && cluster.Spec.RayVersion != "" {
		p.remove("/spec/" + versionField)
	}
	if cluster.Spec.AuthOptions == nil {
		return
	}
	rest := *cluster.Spec.AuthOptions
	if slices.Contains(prof.Added, modeField) && rest.Mode != "" {
		p.remove("/spec/" + modeField)
		rest.Mode = ""
	}
	if slices.Contains(prof.Added, secretField) && rest.SecretName != nil {
		p.remove("/spec/" + secretField)
		rest.SecretName = nil
	}
	if rest == (rayv1.AuthOptions{}) {
		p.remove("/spec/authOptions")
	}
}

func (p *patch) withdrawTLS(container pointer, env []corev1.EnvVar, mounts []corev1.VolumeMount) {
	removeAll(p, container+"/env", env, func(e corev1.EnvVar) bool { return slices.Contains(tlsEnv(), e) })
	removeAll(p, container+"/volumeMounts", mounts, func(m corev1.VolumeMount) bool { return m.Name == tlsVolume })
}
