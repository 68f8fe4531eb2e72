// Package settings is the scheduler module's section of the configuration file.
package settings

import (
	"encoding/json"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
)

// ModuleName is the key of the section.
const ModuleName = "scheduler"

// Scheduler configures the embedded kube-scheduler.
type Scheduler struct {
	NUMA    NUMA    `json:"numa"`
	ScaleUp ScaleUp `json:"scaleUp"`
	// Profiles are KubeSchedulerProfiles, which the scheduler module decodes.
	Profiles []json.RawMessage `json:"profiles,omitempty"`
}

// DecodedAs implements config.LaterDecoder.
func (Scheduler) DecodedAs() map[string]reflect.Type {
	return map[string]reflect.Type{"profiles": reflect.TypeFor[[]configv1.KubeSchedulerProfile]()}
}

// ScaleUp asks a node autoscaler for a node when a pod waits only because NUMA zones are fragmented.
type ScaleUp struct {
	Enabled bool `json:"enabled"`
	// MaxPlaceholders is how many pods can be waiting for a node that has been asked for.
	MaxPlaceholders int32 `json:"maxPlaceholders"`
	// After is how long a pod waits first, and Timeout is how long its request then stands.
	After   metav1.Duration `json:"after"`
	Timeout metav1.Duration `json:"timeout"`
}

// NUMA holds the arguments of the NodeResourceTopology plugin.
type NUMA struct {
	ResourcePluginPolicy string                `json:"resourcePluginPolicy"`
	AlignedResources     []corev1.ResourceName `json:"alignedResources"`
	ScoringStrategy      ScoringStrategy       `json:"scoringStrategy"`
	// ZonedDevices are the devices that always have a zone, so that a report which lacks one is out of date.
	ZonedDevices []corev1.ResourceName `json:"zonedDevices"`
	// UnconstrainedNodes selects the nodes that need no topology report.
	UnconstrainedNodes string    `json:"unconstrainedNodes,omitempty"`
	Kubelets           []Kubelet `json:"kubelets,omitempty"`
}

// Values of NUMA.ResourcePluginPolicy.
const (
	PolicyDynamic = "dynamic"
	PolicyNative  = "native"
)

// ScoringStrategy says how to rank the nodes that fit.
type ScoringStrategy struct {
	Type      string           `json:"type"`
	Resources []ResourceWeight `json:"resources,omitempty"`
}

// Values of ScoringStrategy.Type.
const (
	LeastAllocated     = "LeastAllocated"
	MostAllocated      = "MostAllocated"
	BalancedAllocation = "BalancedAllocation"
	LeastNUMANodes     = "LeastNUMANodes"
)

// ResourceWeight is one resource's share of a score.
type ResourceWeight struct {
	Name   corev1.ResourceName `json:"name"`
	Weight int64               `json:"weight"`
}

// Kubelet states settings of the selected nodes that other exporters' reports lack.
type Kubelet struct {
	NodeSelector                 string `json:"nodeSelector,omitempty"`
	CPUManagerPolicy             string `json:"cpuManagerPolicy,omitempty"`
	MemoryManagerPolicy          string `json:"memoryManagerPolicy,omitempty"`
	FullPCPUsOnly                bool   `json:"fullPCPUsOnly,omitempty"`
	ThreadsPerCore               int64  `json:"threadsPerCore,omitempty"`
	PreferAlignCPUsByUncoreCache bool   `json:"preferAlignCPUsByUncoreCache,omitempty"`
	PreferClosestNUMANodes       bool   `json:"preferClosestNUMANodes,omitempty"`
}

// Default is the section with nothing set.
func Default() Scheduler {
	return Scheduler{
		NUMA: NUMA{
			ResourcePluginPolicy: PolicyDynamic,
			AlignedResources:     []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory},
			ZonedDevices:         []corev1.ResourceName{"nvidia.com/gpu", "amd.com/gpu"},
			ScoringStrategy:      ScoringStrategy{Type: LeastAllocated},
		},
		ScaleUp: ScaleUp{
			MaxPlaceholders: 5,
			After:           metav1.Duration{Duration: 30 * time.Second},
			Timeout:         metav1.Duration{Duration: 15 * time.Minute},
		},
	}
}
