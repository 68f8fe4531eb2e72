package ray

import (
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// injectLabel is on the pod templates of a cluster whose profile has InPods. It sends their pods to our webhook.
const injectLabel = "keelson.io/ray-inject"

// injector adds what a profile calls for to a cluster's spec, or to one of its pods.
type injector struct {
	cluster *rayv1.RayCluster
	// old is the stored cluster on an update. What was injected there is kept as it is.
	old    *rayv1.RayCluster
	prof   profile
	cfg    *KubeRayConfiguration
	limits []corev1.LimitRange
}

// spec returns the patch that gives the cluster its profile. token is false
// for a cluster that has lost its authOptions to an older CRD.
func (in injector) spec(token bool) patch {
	var p patch
	p.entry("/metadata/annotations", in.cluster.Annotations, ProfileAnnotation, in.prof.String())
	if in.prof.Auth == authToken && token {
		p.token(in.cluster, in.old, in.prof)
	}
	if head := &in.cluster.Spec.HeadGroupSpec.Template.Spec; in.prof.Auth == authOAuth && head.ServiceAccountName == "" {
		set(&p, "/spec/headGroupSpec/template/spec/serviceAccountName", proxyAccountName(in.cluster))
	}
	for g := range groups(in.cluster) {
		if in.prof.InPods {
			p.labelTemplate(g)
		} else {
			in.inject(&p, g, 0)
		}
	}
	// The autoscaler inherits nothing from the Ray container.
	switch options := in.cluster.Spec.AutoscalerOptions; {
	case in.prof.InPods || in.prof.TLS != tlsKeelson || !ptr.Deref(in.cluster.Spec.EnableInTreeAutoscaling, false):
	case options == nil:
		set(&p, "/spec/autoscalerOptions", rayv1.AutoscalerOptions{Env: tlsEnv(), VolumeMounts: []corev1.VolumeMount{tlsMount()}})
	default:
		p.useTLS("/spec/autoscalerOptions", options.Env, options.VolumeMounts)
	}
	return p
}

func (p *patch) labelTemplate(g group) {
	metadata := g.pointer.parent() + "/metadata"
	if g.meta.Size() == new(metav1.ObjectMeta).Size() {
		set(p, metadata, map[string]map[string]string{"labels": {injectLabel: "true"}})
		return
	}
	p.entry(metadata+"/labels", g.meta.Labels, injectLabel, "true")
}

// inject adds to one pod spec. ray is the index of its Ray container.
func (in injector) inject(p *patch, g group, ray int) {
	var volumes []corev1.Volume
	if in.prof.TLS == tlsKeelson {
		p.useTLS((g.pointer + "/containers").index(ray), g.pod.Containers[ray].Env, g.pod.Containers[ray].VolumeMounts)
		upsert(p, g.pointer+"/initContainers", "0", g.pod.InitContainers, containerName, in.issuerFor(g))
		volumes = tlsVolumes(in.cluster)
	}
	if in.prof.Auth == authOAuth && g.head {
		upsert(p, g.pointer+"/containers", "-", g.pod.Containers, containerName, in.proxyFor(g))
		volumes = append(volumes, proxyCertVolume(in.cluster))
	}
	if len(volumes) > 0 {
		upsert(p, g.pointer+"/volumes", "-", g.pod.Volumes, func(v corev1.Volume) string { return v.Name }, volumes...)
		p.pullSecrets(g, in.old, in.cfg.ImagePullSecrets)
	}
}

func containerName(c corev1.Container) string { return c.Name }

func (p *patch) useTLS(container pointer, env []corev1.EnvVar, mounts []corev1.VolumeMount) {
	p.env(container, env, tlsEnv()...)
	p.mount(container, mounts, tlsMount())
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

// issuerFor prefers the stored container, since KubeRay may replace every pod
// when a template changes. A new group gets the image that the others have.
func (in injector) issuerFor(g group) corev1.Container {
	image := in.cfg.InitImage
	if in.old != nil {
		for before := range groups(in.old) {
			stored, ok := findIssuer(before.pod)
			if !ok {
				continue
			}
			if before.head == g.head && before.name == g.name && before.params[nodeAddressParam] == g.params[nodeAddressParam] {
				return stored
			}
			image = stored.Image
		}
	}
	var hosts []string
	if g.head {
		hosts = headHosts(in.cluster, in.cfg.ClusterDomain)
	}
	if g.head && in.prof.Domain != "" {
		hosts = append(hosts, publicHost(clientPrefix, in.cluster, in.prof.Domain))
	}
	if name := g.advertisedName(); name != "" {
		hosts = append(hosts, name)
	}
	return confined(g.pod, issuer(image, hosts), in.limits)
}
