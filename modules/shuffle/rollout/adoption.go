package rollout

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
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/render"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// unknownTemplate stands for the digest of an adopted template that may lag behind the spec.
const unknownTemplate = "upstream"

// HasAdoptedTemplate is true for a coordinator that still runs as Uniffle's operator made it, and so reads the wrong
// exclusion file. It is false for nil.
func HasAdoptedTemplate(d *appsv1.Deployment) bool {
	if d == nil {
		return false
	}
	applied, found := AppliedOf(d)
	return !found || applied.Adopted
}

// AdoptUnsyncedCoordinator returns a copy of a Deployment that is adopted while spec.coordinator.sync is false.
// Its record makes it roll once sync is true.
func AdoptUnsyncedCoordinator(live *appsv1.Deployment) *appsv1.Deployment {
	adopted := live.DeepCopy()
	applied := Applied{Template: unknownTemplate, Adopted: true}
	applied.storeIn(adopted)
	return adopted
}

// adoptServers returns the record for a StatefulSet that Uniffle's operator left. The record asks for no change,
// except that it resumes an upgrade which that operator began.
func adoptServers(
	rss *v1alpha1.RemoteShuffleService, live *appsv1.StatefulSet, want *render.Workloads, servers []observed.Server,
) Applied {
	config := &rss.Spec.ShuffleServer
	plan := Servers{
		StatefulSet: live,
		Applied: Applied{
			Adopted:  true,
			Template: unknownTemplate,
			Replicas: *live.Spec.Replicas,
			Sync:     ptr.Deref(config.Sync, false),
			Reset:    true,
			Strategy: workload.Digest(config.UpgradeStrategy),
		},
	}
	if want != nil && equivalent(live.Spec.Template, want.ServerTemplates.Requested) {
		plan.Template = workload.Digest(want.ServerTemplates.Requested)
	}
	if rss.Status.Phase == v1alpha1.Upgrading {
		alreadyReplaced := func(s observed.Server) bool {
			return slices.ContainsFunc(rss.Status.DeletedKeys, func(key string) bool {
				return strings.Contains(key, "/"+s.Name+"/")
			})
		}
		remaining := slices.DeleteFunc(slices.Clone(servers), alreadyReplaced)
		plan.startUpgrade(config.UpgradeStrategy, syncSwitchedOn, remaining)
	}
	return plan.Applied
}

// equivalent reports whether a template of Uniffle's operator and one of keelson's come from the same spec.
func equivalent(theirs, ours corev1.PodTemplateSpec) bool {
	return equality.Semantic.DeepEqual(normalize(theirs), normalize(ours))
}

// normalize applies the API server's defaults, sorts the host paths, and removes what keelson adds or writes
// differently from Uniffle's operator.
func normalize(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	defaulted := &corev1.PodTemplate{Template: *template.DeepCopy()}
	coredefaults.SetObjectDefaults_PodTemplate(defaulted)
	for _, key := range []string{render.RefreshAnnotation, server.NettyPortAnnotation, restartAnnotation} {
		delete(defaulted.Template.Annotations, key)
	}
	pod := &defaulted.Template.Spec
	pod.InitContainers = nil
	pod.DeprecatedServiceAccount = ""
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == workload.ConfigVolume })
	slices.SortFunc(pod.Volumes, func(a, b corev1.Volume) int { return cmp.Compare(a.Name, b.Name) })
	for i := range pod.Containers {
		container := &pod.Containers[i]
		if i == 0 {
			container.ReadinessProbe = nil
			container.Lifecycle = nil
		}
		// Before Kubernetes 1.28, the API server gave host ports to templates on the host's network.
		if pod.HostNetwork {
			for j := range container.Ports {
				container.Ports[j].HostPort = 0
			}
		}
		slices.SortFunc(container.VolumeMounts, func(a, b corev1.VolumeMount) int {
			return cmp.Compare(a.MountPath, b.MountPath)
		})
	}
	return defaulted.Template
}
