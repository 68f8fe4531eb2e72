package profile

import (
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/ray/settings"
)

// UndoPatch returns the patch that takes keelson's additions out of a cluster that is being created. Kueue's webhook
// runs after keelson's, and may only then hand the cluster to MultiKueue. MultiKueue copies it to another Kubernetes
// cluster, and it is for the keelson there to protect the copy.
func UndoPatch(cluster *rayv1.RayCluster, prof Profile, cfg *settings.Config) Patch {
	var p Patch
	p.removeKey("/metadata/annotations", cluster.Annotations, Annotation)
	p.removeToken(cluster, prof)
	if head := Head(cluster); prof.Auth == AuthOAuth && head.Pod.ServiceAccountName == ProxyAccountName(cluster) {
		p.remove(head.pointer + "/serviceAccountName")
	}
	for g := range Groups(cluster) {
		p.removeKey(g.pointer.parent()+"/metadata/labels", g.podMeta.Labels, InjectLabel)
		if !prof.InPods && len(g.Pod.Containers) > 0 {
			p.removeFromPodSpec(g, prof, cfg)
		}
	}
	if options := cluster.Spec.AutoscalerOptions; options != nil && prof.TLS == TLSKeelson && !prof.InPods {
		p.removeTLS("/spec/autoscalerOptions", options.Env, options.VolumeMounts)
	}
	return p
}

func (p *Patch) removeFromPodSpec(g Group, prof Profile, cfg *settings.Config) {
	hasTLS := prof.TLS == TLSKeelson
	hasProxy := prof.Auth == AuthOAuth && g.isHead()
	if hasTLS {
		p.removeTLS(g.pointer+"/containers/0", g.rayContainer().Env, g.rayContainer().VolumeMounts)
		removeItems(p, g.pointer+"/initContainers", g.Pod.InitContainers, func(c corev1.Container) bool {
			return c.Name == issuerName
		})
	}
	if hasProxy {
		removeItems(p, g.pointer+"/containers", g.Pod.Containers, func(c corev1.Container) bool {
			return c.Name == ProxyName
		})
	}
	removeItems(p, g.pointer+"/volumes", g.Pod.Volumes, func(v corev1.Volume) bool {
		return v.Name == caVolume || v.Name == tlsVolume || (hasProxy && v.Name == proxyVolume)
	})
	if hasTLS || hasProxy {
		removeItems(p, g.pointer+"/imagePullSecrets", g.Pod.ImagePullSecrets, func(s corev1.LocalObjectReference) bool {
			return slices.Contains(cfg.ImagePullSecrets, s.Name)
		})
	}
}

func (p *Patch) removeToken(cluster *rayv1.RayCluster, prof Profile) {
	if slices.Contains(prof.Added, versionField) && cluster.Spec.RayVersion != "" {
		p.remove("/spec/" + versionField)
	}
	if cluster.Spec.AuthOptions == nil {
		return
	}
	remaining := *cluster.Spec.AuthOptions
	if slices.Contains(prof.Added, modeField) && remaining.Mode != "" {
		p.remove("/spec/" + modeField)
		remaining.Mode = ""
	}
	if slices.Contains(prof.Added, secretField) && remaining.SecretName != nil {
		p.remove("/spec/" + secretField)
		remaining.SecretName = nil
	}
	if remaining == (rayv1.AuthOptions{}) {
		p.remove("/spec/authOptions")
	}
}

func (p *Patch) removeTLS(container pointer, env []corev1.EnvVar, mounts []corev1.VolumeMount) {
	removeItems(p, container+"/env", env, func(e corev1.EnvVar) bool { return slices.Contains(tlsEnv(), e) })
	removeItems(p, container+"/volumeMounts", mounts, func(m corev1.VolumeMount) bool { return m.Name == tlsVolume })
}
