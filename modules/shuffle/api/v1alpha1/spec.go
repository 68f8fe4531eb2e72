package v1alpha1

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RemoteShuffleService is one Uniffle cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=rss
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:printcolumn:name="UpgradeStrategyType",type=string,JSONPath=`.spec.shuffleServer.upgradeStrategy.type`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Coordinators",type=integer,JSONPath=`.status.readyCoordinators`
// +kubebuilder:printcolumn:name="Servers",type=integer,JSONPath=`.status.readyServers`
// +kubebuilder:printcolumn:name="Draining",type=integer,JSONPath=`.status.drainingServers`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`,priority=1
type RemoteShuffleService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              RemoteShuffleServiceSpec `json:"spec"`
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
	ConfigMapName    string                        `json:"configMapName"`
	Coordinator      CoordinatorConfig             `json:"coordinator"`
	ShuffleServer    ShuffleServerConfig           `json:"shuffleServer"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
}

// RoleConfig is what both roles have.
type RoleConfig struct {
	Image     string `json:"image"`
	XmxSize   string `json:"xmxSize"`
	ConfigDir string `json:"configDir"`
	// +kubebuilder:default=1
	Replicas *int32 `json:"replicas,omitempty"`
	// +kubebuilder:default=19997
	RPCPort *int32 `json:"rpcPort,omitempty"`
	// +kubebuilder:default=19996
	HTTPPort *int32 `json:"httpPort,omitempty"`
	// +kubebuilder:default=true
	HostNetwork *bool `json:"hostNetwork,omitempty"`

	Command      []string                    `json:"command,omitempty"`
	Args         []string                    `json:"args,omitempty"`
	Ports        []corev1.ContainerPort      `json:"ports,omitempty"`
	Env          []corev1.EnvVar             `json:"env,omitempty"`
	VolumeMounts []corev1.VolumeMount        `json:"volumeMounts,omitempty"`
	Resources    corev1.ResourceRequirements `json:"resources,omitempty"`

	Volumes           []corev1.Volume            `json:"volumes,omitempty"`
	SidecarContainers []corev1.Container         `json:"sidecarContainers,omitempty"`
	Labels            map[string]string          `json:"labels,omitempty"`
	Annotations       map[string]string          `json:"annotations,omitempty"`
	NodeSelector      map[string]string          `json:"nodeSelector,omitempty"`
	Tolerations       []corev1.Toleration        `json:"tolerations,omitempty"`
	Affinity          *corev1.Affinity           `json:"affinity,omitempty"`
	RuntimeClassName  *string                    `json:"runtimeClassName,omitempty"`
	SecurityContext   *corev1.PodSecurityContext `json:"securityContext,omitempty"`

	InitContainerImage string `json:"initContainerImage,omitempty"`
	// HostPathMounts maps host paths to container paths.
	HostPathMounts map[string]string `json:"hostPathMounts,omitempty"`
	// LogHostPath is the key of HostPathMounts that holds logs.
	LogHostPath string      `json:"logHostPath,omitempty"`
	Autoscaler  *Autoscaler `json:"autoscaler,omitempty"`
	// Parameters is accepted and never read.
	Parameters map[string]string `json:"parameters,omitempty"`
}

// Autoscaler applies to servers only.
type Autoscaler struct {
	Enable  bool    `json:"enable"`
	HPASpec HPASpec `json:"hpaSpec,omitempty"`
}

// HPASpec is copied to the HorizontalPodAutoscaler.
type HPASpec struct {
	// +kubebuilder:default=1
	MinReplicas *int32                                         `json:"minReplicas,omitempty"`
	MaxReplicas int32                                          `json:"maxReplicas"`
	Metrics     []autoscalingv2.MetricSpec                     `json:"metrics,omitempty"`
	Behavior    *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior,omitempty"`
}

// CoordinatorConfig describes the coordinators, each a Deployment of its own.
type CoordinatorConfig struct {
	RoleConfig `json:",inline"`
	// Sync is false to leave the coordinators' objects as they are.
	// +kubebuilder:default=true
	Sync *bool `json:"sync,omitempty"`
	// +kubebuilder:default=2
	Count *int32 `json:"count,omitempty"`
	// +kubebuilder:default="/config/exclude_nodes"
	ExcludeNodesFilePath string `json:"excludeNodesFilePath,omitempty"`

	RPCNodePort                []int32             `json:"rpcNodePort,omitempty"`
	HTTPNodePort               []int32             `json:"httpNodePort,omitempty"`
	NodePortServiceAnnotations []map[string]string `json:"nodePortServiceAnnotations,omitempty"`
	HeadlessServiceAnnotations []map[string]string `json:"headlessServiceAnnotations,omitempty"`
}

// ShuffleServerConfig describes the servers' StatefulSet.
type ShuffleServerConfig struct {
	RoleConfig `json:",inline"`
	// Sync is true to let changes reach running servers. keelson never resets it.
	// +kubebuilder:default=false
	Sync *bool `json:"sync,omitempty"`
	// RPCNodePort and HTTPNodePort are accepted and never read.
	RPCNodePort  *int32 `json:"rpcNodePort,omitempty"`
	HTTPNodePort *int32 `json:"httpNodePort,omitempty"`

	UpgradeStrategy      UpgradeStrategy                `json:"upgradeStrategy"`
	PodManagementPolicy  appsv1.PodManagementPolicyType `json:"podManagementPolicy,omitempty"`
	VolumeClaimTemplates []VolumeClaimTemplate          `json:"volumeClaimTemplates,omitempty"`
	Drain                *DrainPolicy                   `json:"drain,omitempty"`
}

// UpgradeStrategy says which servers an upgrade replaces.
type UpgradeStrategy struct {
	Type          UpgradeStrategyType `json:"type"`
	Partition     *int32              `json:"partition,omitempty"`
	SpecificNames []string            `json:"specificNames,omitempty"`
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
	VolumeNameTemplate string                           `json:"volumeNameTemplate"`
	Spec               corev1.PersistentVolumeClaimSpec `json:"spec"`
}

// DrainPolicy paces drains. It is keelson's addition.
type DrainPolicy struct {
	// MaxParallel is how many servers drain at once. The default is 1.
	// +kubebuilder:validation:Minimum=1
	MaxParallel *int32 `json:"maxParallel,omitempty"`
	// MinAvailable is how many servers keep taking work while nodes are cordoned. The default is 1.
	// +kubebuilder:validation:Minimum=0
	MinAvailable *int32 `json:"minAvailable,omitempty"`
	// AbandonAfterSeconds ends a drain whose deletion or eviction is not retried. The default is 600.
	// +kubebuilder:validation:Minimum=1
	AbandonAfterSeconds *int32 `json:"abandonAfterSeconds,omitempty"`
}
