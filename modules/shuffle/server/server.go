// Package server builds the shuffle servers' objects. Its functions are pure.
package server

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/properties"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// Names that Uniffle's own operator uses too.
const (
	NamePrefix         = "rss-shuffle-server-"
	Container          = "rss-shuffle-server"
	Label              = "uniffle.apache.org/shuffle-server"
	NameAnnotation     = "uniffle.apache.org/rss-name"
	UIDAnnotation      = "uniffle.apache.org/rss-uid"
	HTTPPortAnnotation = "uniffle.apache.org/metrics-server-port"
	RPCPortAnnotation  = "uniffle.apache.org/shuffle-server-port"
	QuorumEnv          = "RSS_COORDINATOR_QUORUM"
)

// GenerateName names every server object.
func GenerateName(rss *v1alpha1.RemoteShuffleService) string { return NamePrefix + rss.Name }

// GenerateSelector matches the servers' pods.
func GenerateSelector(rss *v1alpha1.RemoteShuffleService) map[string]string {
	return map[string]string{"app": GenerateName(rss), Label: "true"}
}

// GenerateProperties returns the managed properties of server.conf.
func GenerateProperties(rss *v1alpha1.RemoteShuffleService) map[properties.Key]string {
	managed := workload.PortProperties(&rss.Spec.ShuffleServer.RoleConfig)
	managed["rss.coordinator.quorum"] = coordinator.GenerateAddresses(rss)
	if dirs := dataDirs(&rss.Spec.ShuffleServer.RoleConfig); len(dirs) > 0 {
		managed["rss.storage.basePath"] = strings.Join(dirs, ",")
	}
	return managed
}

func dataDirs(c *v1alpha1.RoleConfig) (dirs []string) {
	for onHost, inPod := range c.HostPathMounts {
		if onHost != c.LogHostPath {
			dirs = append(dirs, workload.DataDir(inPod))
		}
	}
	for _, mount := range c.VolumeMounts {
		if !mount.ReadOnly && !isReadOnlyVolume(c, mount.Name) {
			dirs = append(dirs, workload.DataDir(mount.MountPath))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(dirs)))
}

// isReadOnlyVolume reports whether the volume is of a kind that Kubernetes always mounts read-only.
func isReadOnlyVolume(c *v1alpha1.RoleConfig, name string) bool {
	return name == workload.ConfigVolume || slices.ContainsFunc(c.Volumes, func(v corev1.Volume) bool {
		readOnly := v.Secret != nil || v.ConfigMap != nil || v.Projected != nil || v.DownwardAPI != nil || v.Image != nil
		return v.Name == name && readOnly
	})
}

// GenerateConfig returns the servers' copy of the user's ConfigMap.
func GenerateConfig(rss *v1alpha1.RemoteShuffleService, user *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	settings := workload.Settings{File: workload.ServerFile, Managed: GenerateProperties(rss)}
	return workload.ConfigCopy(rss, GenerateName(rss), settings, user)
}

// GenerateSA returns the servers' ServiceAccount.
func GenerateSA(rss *v1alpha1.RemoteShuffleService) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: workload.Meta(rss, GenerateName(rss))}
}

// GenerateSts returns the servers' StatefulSet, with a partition that rolls nothing.
// It mounts the ConfigMap that the spec names, as coordinator.GenerateDeploy does.
func GenerateSts(rss *v1alpha1.RemoteShuffleService) *appsv1.StatefulSet {
	c := &rss.Spec.ShuffleServer
	name := GenerateName(rss)
	replicas := c.Size()
	if c.Autoscaled() {
		replicas = ptr.Deref(c.Autoscaler.HPASpec.MinReplicas, 1)
	}
	sts := &appsv1.StatefulSet{ObjectMeta: workload.Meta(rss, name), Spec: appsv1.StatefulSetSpec{
		Replicas:            &replicas,
		Selector:            &metav1.LabelSelector{MatchLabels: GenerateSelector(rss)},
		ServiceName:         name + "-headless",
		PodManagementPolicy: c.PodManagementPolicy,
		UpdateStrategy:      Partitioned(replicas),
		Template: workload.Template(rss, workload.Role{
			RoleConfig: &c.RoleConfig,
			Workload:   name,
			Container:  Container,
			Service:    "server",
			Account:    name,
			ConfigMap:  rss.Spec.ConfigMapName,
			Selector:   GenerateSelector(rss),
			Annotations: map[string]string{
				NameAnnotation:     rss.Name,
				UIDAnnotation:      string(rss.UID),
				HTTPPortAnnotation: workload.Port(c.HTTP()),
				RPCPortAnnotation:  workload.Port(c.RPC()),
			},
			Env: []corev1.EnvVar{
				{Name: "SERVER_RPC_PORT", Value: workload.Port(c.RPC())},
				{Name: "SERVER_HTTP_PORT", Value: workload.Port(c.HTTP())},
				{Name: QuorumEnv, Value: coordinator.GenerateAddresses(rss)},
			},
		}),
	}}
	sts.Labels = GenerateSelector(rss)
	for _, claim := range c.VolumeClaimTemplates {
		sts.Spec.VolumeClaimTemplates = append(sts.Spec.VolumeClaimTemplates, corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: claim.VolumeNameTemplate},
			Spec:       *claim.Spec.DeepCopy(),
		})
	}
	return sts
}

// Improve adds what the spec does not ask for. It reaches pods with the user's next rollout.
// nettyPort is 0 for a server that does not use Netty.
func Improve(template *corev1.PodTemplateSpec, nettyPort int32) {
	main := &template.Spec.Containers[0]
	workload.StopJVMFirst(main, "shuffle-server.pid")
	declared := slices.ContainsFunc(template.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == nettyPort })
	})
	if nettyPort > 0 && !declared {
		main.Ports = append(main.Ports, corev1.ContainerPort{ContainerPort: nettyPort, Protocol: corev1.ProtocolTCP})
	}
}

// Partitioned keeps the ordinals below partition on their old revision.
func Partitioned(partition int32) appsv1.StatefulSetUpdateStrategy {
	return appsv1.StatefulSetUpdateStrategy{
		Type:          appsv1.RollingUpdateStatefulSetStrategyType,
		RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition},
	}
}

// GenerateHPA returns the autoscaler. It does so even if the spec has none, so that an old one can be found and removed.
func GenerateHPA(rss *v1alpha1.RemoteShuffleService) *autoscalingv2.HorizontalPodAutoscaler {
	spec := ptr.Deref(rss.Spec.ShuffleServer.Autoscaler.DeepCopy(), v1alpha1.Autoscaler{}).HPASpec
	hpa := &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: workload.Meta(rss, GenerateName(rss))}
	hpa.Spec = autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{
			APIVersion: "apps/v1",
			Kind:       "StatefulSet",
			Name:       GenerateName(rss),
		},
		MinReplicas: spec.MinReplicas,
		MaxReplicas: spec.MaxReplicas,
		Metrics:     spec.Metrics,
		Behavior:    spec.Behavior,
	}
	hpa.Labels = map[string]string{Label: "true"}
	return hpa
}

// GeneratePDB refuses the eviction of any server that is not released. It is what
// protects servers while keelson is down.
func GeneratePDB(rss *v1alpha1.RemoteShuffleService) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: workload.Meta(rss, GenerateName(rss)), Spec: policyv1.PodDisruptionBudgetSpec{
		// maxUnavailable counts from the set's replicas, so a scale-down would open the budget.
		MinAvailable: new(intstr.FromInt32(1_000_000)),
		Selector: &metav1.LabelSelector{
			MatchLabels: GenerateSelector(rss),
			MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: ReleasedLabel, Operator: metav1.LabelSelectorOpDoesNotExist},
			},
		},
	}}
}
