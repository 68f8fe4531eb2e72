package shuffle

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// unknownTemplate is the digest of an adopted template that may lag behind the spec.
const unknownTemplate = "upstream"

// adopted is true for a coordinator that still reads the wrong exclusion file.
func adopted(d *appsv1.Deployment) bool {
	if d == nil {
		return false
	}
	a, ours := appliedOf(d)
	return !ours || a.Adopted
}

// adoptServers describes a StatefulSet that Uniffle's operator left, changing nothing.
func adoptServers(rss *v1alpha1.RemoteShuffleService, live *appsv1.StatefulSet, want *rendered, members []member) applied {
	c := &rss.Spec.ShuffleServer
	a := applied{
		Adopted: true, Template: unknownTemplate, Replicas: *live.Spec.Replicas,
		Sync: ptr.Deref(c.Sync, false), Reset: true, Strategy: workload.Digest(c.UpgradeStrategy),
	}
	if want != nil && sameForUsers(live.Spec.Template, want.serverTemplates.asked) {
		a.Template = workload.Digest(want.serverTemplates.asked)
	}
	if rss.Status.Phase == v1alpha1.Upgrading {
		resumed := rollout{applied: a, set: live}
		resumed.begin(c.UpgradeStrategy, true, slices.DeleteFunc(slices.Clone(members), func(m member) bool {
			return slices.ContainsFunc(rss.Status.DeletedKeys, func(key string) bool { return strings.Contains(key, "/"+m.Name+"/") })
		}))
		a.Upgrade = resumed.Upgrade
	}
	return a
}

// sameForUsers compares templates but for the order of host paths, server-side
// defaults, and what keelson adds or writes differently.
func sameForUsers(upstream, ours corev1.PodTemplateSpec) bool {
	return equality.Semantic.DeepEqual(essence(upstream), essence(ours))
}

func essence(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	whole := &corev1.PodTemplate{Template: *template.DeepCopy()}
	coredefaults.SetObjectDefaults_PodTemplate(whole)
	for _, key := range []string{refreshAnnotation, nettyAnnotation, restartAnnotation} {
		delete(whole.Template.Annotations, key)
	}
	pod := &whole.Template.Spec
	pod.InitContainers, pod.DeprecatedServiceAccount = nil, ""
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == workload.ConfigVolume })
	slices.SortFunc(pod.Volumes, func(a, b corev1.Volume) int { return cmp.Compare(a.Name, b.Name) })
	for i := range pod.Containers {
		c := &pod.Containers[i]
		if i == 0 {
			c.ReadinessProbe, c.Lifecycle = nil, nil
		}
		// Before Kubernetes 1.28, templates on the host's network were given host ports.
		for p := range c.Ports {
			if pod.HostNetwork {
				c.Ports[p].HostPort = 0
			}
		}
		slices.SortFunc(c.VolumeMounts, func(a, b corev1.VolumeMount) int { return cmp.Compare(a.MountPath, b.MountPath) })
	}
	return whole.Template
}
