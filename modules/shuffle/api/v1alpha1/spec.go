package v1alpha1

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// RemoteShuffleService is one Uniffle cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.shuffleServer.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:resource:shortName=rss
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:printcolumn:name="UpgradeStrategyType",type=string,JSONPath=`.spec.shuffleServer.upgradeStrategy.type`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Coordinators",type=integer,JSONPath=`.status.readyCoordinators`
// +kubebuilder:printcolumn:name="Servers",type=integer,JSONPath=`.status.readyServers`
// +kubebuilder:printcolumn:name="Draining",type=integer,JSONPath=`.status.drainingServers`
// +kubebuilder:printcolumn:name="Working",type=integer,JSONPath=`.status.workingServers`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`,priority=1
type RemoteShuffleService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// Spec describes the coordinators and the shuffle servers.
	Spec RemoteShuffleServiceSpec `json:"spec"`
	// Status says how the cluster is, and what each drain waits for.
	// +optional
	Status RemoteShuffleServiceStatus `json:"status,omitzero"`
}

// RemoteShuffleServiceList is a list of them.
//
// +kubebuilder:object:root=true
type RemoteShuffleServiceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RemoteShuffleService `json:"items"`
}

// RemoteShuffleServiceSpec describes both roles.
type RemoteShuffleServiceSpec struct {
	// ConfigMapName names the ConfigMap with coordinator.conf, server.conf, log4j2.xml and rss-env.sh.
	// Pods mount a copy of it.
	ConfigMapName string `json:"configMapName"`
	// Coordinator describes the coordinators, which assign servers to jobs.
	Coordinator CoordinatorConfig `json:"coordinator"`
	// ShuffleServer describes the servers, which hold the jobs' data.
	ShuffleServer ShuffleServerConfig `json:"shuffleServer"`
	// ImagePullSecrets are given to the pods of both roles.
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
}

// RoleConfig is what both roles have.
type RoleConfig struct {
	// Image is the image of Uniffle, version 0.9.0 or later.
	Image string `json:"image"`
	// XmxSize is the JVM's heap, such as 10G.
	XmxSize string `json:"xmxSize"`
	// ConfigDir is where the ConfigMap is mounted. Uniffle's image reads /data/rssadmin/rss/conf.
	ConfigDir string `json:"configDir"`
	// Replicas is the number of servers, or the number of pods of each coordinator.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Replicas *int32 `json:"replicas,omitempty"`
	// RPCPort is the gRPC port.
	// +kubebuilder:default=19997
	RPCPort *int32 `json:"rpcPort,omitempty"`
	// HTTPPort is the port of the metrics and the HTTP API. keelson must be able to reach it.
	// +kubebuilder:default=19996
	HTTPPort *int32 `json:"httpPort,omitempty"`
	// HostNetwork runs the pods on their node's network.
	// +kubebuilder:default=true
	HostNetwork *bool `json:"hostNetwork,omitempty"`

	// Command replaces the image's entrypoint.
	Command []string `json:"command,omitempty"`
	// Args replaces the image's arguments.
	Args []string `json:"args,omitempty"`
	// Ports are added to the main container's.
	Ports []corev1.ContainerPort `json:"ports,omitempty"`
	// Env is added to the main container's. A variable that keelson sets cannot be replaced.
	Env []corev1.EnvVar `json:"env,omitempty"`
	// VolumeMounts are added to the main container's. Servers store shuffle data in each writable one.
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`
	// Resources are the main container's.
	Resources corev1.ResourceRequirements `json:"resources,omitempty"`

	// Volumes are added to the pod's.
	Volumes []corev1.Volume `json:"volumes,omitempty"`
	// SidecarContainers run beside the main container.
	SidecarContainers []corev1.Container `json:"sidecarContainers,omitempty"`
	// Labels are added to the pod's.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are added to the pod's.
	Annotations map[string]string `json:"annotations,omitempty"`
	// NodeSelector is the pod's.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations are the pod's.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// Affinity is the pod's.
	Affinity *corev1.Affinity `json:"affinity,omitempty"`
	// TopologySpreadConstraints are the pod's. Without any, coordinators prefer different nodes.
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
	// PriorityClassName is the pod's.
	PriorityClassName string `json:"priorityClassName,omitempty"`
	// SchedulerName is the pod's.
	SchedulerName string `json:"schedulerName,omitempty"`
	// TerminationGracePeriodSeconds is the pod's. It starts after the drain, and bounds the wiping of host paths.
	// +kubebuilder:validation:Minimum=1
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`
	// RuntimeClassName is the pod's.
	RuntimeClassName *string `json:"runtimeClassName,omitempty"`
	// SecurityContext is the pod's. With fsGroup set, init containers hand the host paths to the pod's user.
	SecurityContext *corev1.PodSecurityContext `json:"securityContext,omitempty"`

	// InitContainerImage is the image of those init containers. The default is busybox:latest.
	InitContainerImage string `json:"initContainerImage,omitempty"`
	// HostPathMounts maps host paths to container paths. Servers store shuffle data in each, except logHostPath.
	HostPathMounts map[string]string `json:"hostPathMounts,omitempty"`
	// LogHostPath is the key of hostPathMounts that holds logs.
	LogHostPath string `json:"logHostPath,omitempty"`
	// Autoscaler lets a HorizontalPodAutoscaler set the number of servers. It is ignored for coordinators.
	Autoscaler *Autoscaler `json:"autoscaler,omitempty"`
	// Parameters is accepted and never read.
	Parameters map[string]string `json:"parameters,omitempty"`
}

// Autoscaler applies to servers only.
type Autoscaler struct {
	// Enable creates the HorizontalPodAutoscaler. While it is true, replicas is ignored.
	Enable bool `json:"enable"`
	// HPASpec is copied to the HorizontalPodAutoscaler.
	HPASpec HPASpec `json:"hpaSpec,omitempty"`
}

// HPASpec is copied to the HorizontalPodAutoscaler.
type HPASpec struct {
	// MinReplicas is the fewest servers.
	// +kubebuilder:default=1
	MinReplicas *int32 `json:"minReplicas,omitempty"`
	// MaxReplicas is the most servers.
	MaxReplicas int32 `json:"maxReplicas"`
	// Metrics are what the autoscaler scales on.
	Metrics []autoscalingv2.MetricSpec `json:"metrics,omitempty"`
	// Behavior limits how fast it scales.
	Behavior *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior,omitempty"`
}

// CoordinatorConfig describes the coordinators, each a Deployment of its own.
type CoordinatorConfig struct {
	RoleConfig `json:",inline"`
	// Sync is false to leave the coordinators' objects as they are.
	// +kubebuilder:default=true
	Sync *bool `json:"sync,omitempty"`
	// Count is the number of coordinators. Every server registers with each of them.
	// +kubebuilder:default=2
	Count *int32 `json:"count,omitempty"`
	// ExcludeNodesFilePath is where the file that lists excluded servers is mounted.
	// +kubebuilder:default="/config/exclude_nodes"
	ExcludeNodesFilePath string `json:"excludeNodesFilePath,omitempty"`

	// RPCNodePort has one node port for each coordinator's gRPC port. It goes together with httpNodePort.
	RPCNodePort []int32 `json:"rpcNodePort,omitempty"`
	// HTTPNodePort has one node port for each coordinator's HTTP port.
	HTTPNodePort []int32 `json:"httpNodePort,omitempty"`
	// NodePortServiceAnnotations has the annotations of each coordinator's NodePort Service.
	NodePortServiceAnnotations []map[string]string `json:"nodePortServiceAnnotations,omitempty"`
	// HeadlessServiceAnnotations has the annotations of each coordinator's headless Service.
	HeadlessServiceAnnotations []map[string]string `json:"headlessServiceAnnotations,omitempty"`
}

// ShuffleServerConfig describes the servers' StatefulSet.
type ShuffleServerConfig struct {
	RoleConfig `json:",inline"`
	// Sync is true to let changes, replicas included, reach running servers. keelson never resets it.
	// +kubebuilder:default=false
	Sync *bool `json:"sync,omitempty"`
	// RPCNodePort is accepted and never read.
	RPCNodePort *int32 `json:"rpcNodePort,omitempty"`
	// HTTPNodePort is accepted and never read.
	HTTPNodePort *int32 `json:"httpNodePort,omitempty"`

	// UpgradeStrategy says which servers an upgrade replaces.
	UpgradeStrategy UpgradeStrategy `json:"upgradeStrategy"`
	// PodManagementPolicy is the StatefulSet's: OrderedReady or Parallel. It cannot be changed.
	PodManagementPolicy appsv1.PodManagementPolicyType `json:"podManagementPolicy,omitempty"`
	// VolumeClaimTemplates give each server its own claims. They cannot be changed.
	VolumeClaimTemplates []VolumeClaimTemplate `json:"volumeClaimTemplates,omitempty"`
	// Drain paces the draining of servers.
	Drain *DrainPolicy `json:"drain,omitempty"`
}

// UpgradeStrategy says which servers an upgrade replaces.
type UpgradeStrategy struct {
	// Type is FullUpgrade, PartitionUpgrade, SpecificUpgrade or FullRestart.
	Type UpgradeStrategyType `json:"type"`
	// Partition is the lowest ordinal that a PartitionUpgrade replaces.
	Partition *int32 `json:"partition,omitempty"`
	// SpecificNames are the pods that a SpecificUpgrade replaces.
	SpecificNames []string `json:"specificNames,omitempty"`
}

// UpgradeStrategyType is one of the four constants below.
type UpgradeStrategyType string

// The upgrade strategies.
const (
	FullUpgrade      UpgradeStrategyType = "FullUpgrade"
	PartitionUpgrade UpgradeStrategyType = "PartitionUpgrade"
	SpecificUpgrade  UpgradeStrategyType = "SpecificUpgrade"
	FullRestart      UpgradeStrategyType = "FullRestart"
)

// VolumeClaimTemplate gives each server a claim.
type VolumeClaimTemplate struct {
	// VolumeNameTemplate is the volume's name, for use in volumeMounts.
	VolumeNameTemplate string `json:"volumeNameTemplate"`
	// Spec is the claim's.
	Spec corev1.PersistentVolumeClaimSpec `json:"spec"`
}

// DrainPolicy paces drains. It is keelson's addition.
type DrainPolicy struct {
	// MaxParallel is how many servers drain at once. The default is 1.
	// +kubebuilder:validation:Minimum=1
	MaxParallel *int32 `json:"maxParallel,omitempty"`
	// MinAvailable is how many servers keep taking work while nodes are cordoned or tainted, as a number or a
	// percentage. The default is 75%. Any percentage below 100 lets one server of two or more drain.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a number of servers, or a percentage from 0% to 100%"
	MinAvailable *intstr.IntOrString `json:"minAvailable,omitempty"`
	// AbandonAfterSeconds ends a drain whose deletion or eviction is not retried. The default is 600.
	// +kubebuilder:validation:Minimum=1
	AbandonAfterSeconds *int32 `json:"abandonAfterSeconds,omitempty"`
	// DataReplicas is the highest spark.rss.data.replica of your jobs. While a job runs, no drain leaves fewer
	// servers than this taking work. The default is 1.
	// +kubebuilder:validation:Minimum=1
	DataReplicas *int32 `json:"dataReplicas,omitempty"`
	// SettleSeconds is how long no app may arrive on an excluded server before it is released. The default is 5.
	// +kubebuilder:validation:Minimum=1
	SettleSeconds *int32 `json:"settleSeconds,omitempty"`
	// ClientTimeoutSeconds is the highest spark.rss.client.rpc.timeout.ms of your jobs, in seconds. A drain waits
	// this much longer while any server does not answer. The default is 60.
	// +kubebuilder:validation:Minimum=1
	ClientTimeoutSeconds *int32 `json:"clientTimeoutSeconds,omitempty"`
}
