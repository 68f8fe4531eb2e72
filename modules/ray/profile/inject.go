package profile

import (
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/ray/settings"
)

// InjectLabel is on the pod templates of a cluster whose profile has InPods. It sends their pods to the pod webhook.
const InjectLabel = "keelson.io/ray-inject"

// Injector builds the patch that gives a cluster, or one of its pods, what a profile calls for.
type Injector struct {
	Cluster *rayv1.RayCluster
	// Old is the stored cluster in an update, and otherwise nil. What was injected into it is kept as it is.
	Old         *rayv1.RayCluster
	Profile     Profile
	Config      *settings.Config
	LimitRanges []corev1.LimitRange
}

// ClusterPatch returns the patch for the cluster. It switches the profile to InPods if a patch of the pod templates
// would look like drift to a GitOps tool.
func (in Injector) ClusterPatch() Patch {
	p := in.specPatch(in.keepsToken())
	// Argo CD overlooks a field that it did not write. But it takes an item that is added to one of its lists for
	// drift, and applies the cluster again and again.
	if !in.Profile.InPods && p.addsListItem() && in.canSwitchToPodInjection() {
		in.Profile.InPods = true
		return in.specPatch(in.keepsToken())
	}
	return p
}

// Missing returns the patch that a cluster still needs, which is empty if the cluster has its protection. It accepts
// keelson's containers as they are, because another webhook may rightly change them, for example to use a mirror.
func (in Injector) Missing() Patch {
	withToken := in.keepsToken()
	in.Old = in.Cluster
	return in.specPatch(withToken)
}

// keepsToken reports whether the cluster must have spec.authOptions. A stored cluster may have lost that field
// to a downgrade of the CRD, and it could not be put back.
func (in Injector) keepsToken() bool {
	if in.Old != nil {
		return hasKubeRayToken(in.Old, in.Profile)
	}
	return in.Profile.Auth == AuthToken
}

func (in Injector) canSwitchToPodInjection() bool {
	// GitOps tools compare a RayJob or a RayService, and never see the cluster that it makes.
	kind, _ := Origin(in.Cluster)
	if !in.Config.PodInjection || kind == utils.RayJobCRD || kind == utils.RayServiceCRD {
		return false
	}
	if in.Old == nil {
		return true
	}
	// Without the setting, the stored sidecar is the only record of the proxy's image.
	needsStoredProxy := in.Profile.Auth == AuthOAuth && in.Config.OAuthProxyImage == ""
	return survivesTemplateChange(in.Cluster) && !needsStoredProxy
}

// survivesTemplateChange is false where KubeRay or Kueue replaces every pod when a template changes.
func survivesTemplateChange(cluster *rayv1.RayCluster) bool {
	strategy := ptr.Deref(cluster.Spec.UpgradeStrategy, rayv1.RayClusterUpgradeStrategy{})
	recreates := ptr.Deref(strategy.Type, "") == rayv1.RayClusterRecreate
	return !recreates && cluster.Labels["kueue.x-k8s.io/queue-name"] == ""
}

// AfterUpdate returns the profile that a cluster has after an update. It is the stored one, except that InPods may
// be switched on, which protects the cluster just as well.
func AfterUpdate(cluster *rayv1.RayCluster, stored Profile) Profile {
	if proposed, _ := Stored(cluster); proposed.InPods && survivesTemplateChange(cluster) {
		stored.InPods = true
	}
	return stored
}

func (in Injector) specPatch(withToken bool) Patch {
	var p Patch
	p.setKey("/metadata/annotations", in.Cluster.Annotations, Annotation, in.Profile.String())
	if withToken {
		in.addToken(&p)
	}
	if head := Head(in.Cluster); in.Profile.Auth == AuthOAuth && head.Pod.ServiceAccountName == "" {
		p.set(head.pointer+"/serviceAccountName", ProxyAccountName(in.Cluster))
	}
	if in.Profile.InPods {
		for g := range Groups(in.Cluster) {
			p.addInjectLabel(g)
		}
		return p
	}
	for g := range Groups(in.Cluster) {
		in.addToPodSpec(&p, g, 0)
	}
	if in.Profile.TLS == TLSKeelson && ptr.Deref(in.Cluster.Spec.EnableInTreeAutoscaling, false) {
		p.addTLSToAutoscaler(in.Cluster.Spec.AutoscalerOptions)
	}
	return p
}

func (p *Patch) addInjectLabel(g Group) {
	metadata := g.pointer.parent() + "/metadata"
	// A template with no metadata decodes to an empty ObjectMeta, and a patch cannot add below a missing field.
	if g.podMeta.Size() == new(metav1.ObjectMeta).Size() {
		p.set(metadata, map[string]map[string]string{"labels": {InjectLabel: "true"}})
		return
	}
	p.setKey(metadata+"/labels", g.podMeta.Labels, InjectLabel, "true")
}

// addTLSToAutoscaler is needed because the autoscaler inherits nothing from the Ray container.
func (p *Patch) addTLSToAutoscaler(options *rayv1.AutoscalerOptions) {
	const at = "/spec/autoscalerOptions"
	if options == nil {
		p.set(at, rayv1.AutoscalerOptions{Env: tlsEnv(), VolumeMounts: []corev1.VolumeMount{tlsMount()}})
		return
	}
	p.addTLS(at, options.Env, options.VolumeMounts)
}

// addToPodSpec adds keelson's containers and volumes to g.Pod, whose Ray container is at rayIndex.
func (in Injector) addToPodSpec(p *Patch, g Group, rayIndex int) {
	var volumes []corev1.Volume
	if in.Profile.TLS == TLSKeelson {
		ray := &g.Pod.Containers[rayIndex]
		p.addTLS((g.pointer + "/containers").index(rayIndex), ray.Env, ray.VolumeMounts)
		p.upsertContainer(g.pointer+"/initContainers", atFront, g.Pod.InitContainers, in.issuerFor(g))
		volumes = tlsVolumes(in.Cluster)
	}
	if in.Profile.Auth == AuthOAuth && g.isHead() {
		p.upsertContainer(g.pointer+"/containers", atBack, g.Pod.Containers, in.proxyFor(g))
		volumes = append(volumes, proxyCertVolume(in.Cluster))
	}
	if len(volumes) == 0 {
		return
	}
	upsert(p, g.pointer+"/volumes", atBack, g.Pod.Volumes, func(v corev1.Volume) string { return v.Name }, volumes...)
	in.addPullSecrets(p, g)
}

// addPullSecrets gives a stored group only the Secrets that it already had, so that a changed setting does not
// change its template.
func (in Injector) addPullSecrets(p *Patch, g Group) {
	old, isStored := findGroup(in.Old, g.Role, g.name)
	var wanted []corev1.LocalObjectReference
	for _, name := range in.Config.ImagePullSecrets {
		secret := corev1.LocalObjectReference{Name: name}
		if !isStored || slices.Contains(old.Pod.ImagePullSecrets, secret) {
			wanted = append(wanted, secret)
		}
	}
	if len(wanted) > 0 {
		name := func(secret corev1.LocalObjectReference) string { return secret.Name }
		upsert(p, g.pointer+"/imagePullSecrets", atBack, g.Pod.ImagePullSecrets, name, wanted...)
	}
}
