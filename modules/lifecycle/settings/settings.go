// Package settings is the lifecycle module's section of the configuration file.
package settings

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Name is the module's name, and the key of this section.
const Name = "lifecycle"

// Lifecycle configures what happens when a node's agent fails.
type Lifecycle struct {
	DryRun bool    `json:"dryRun"`
	Agents []Agent `json:"agents,omitempty"`
	// MaxUnhealthy and MaxUnhealthyPerZone are a count of nodes or a percentage.
	MaxUnhealthy        intstr.IntOrString `json:"maxUnhealthy"`
	MaxUnhealthyPerZone intstr.IntOrString `json:"maxUnhealthyPerZone"`
	CoolDown            metav1.Duration    `json:"coolDown"`
	TaintsPerSecond     float64            `json:"taintsPerSecond"`
	EvictionsPerSecond  float64            `json:"evictionsPerSecond"`
	KubeletProbe        KubeletProbe       `json:"kubeletProbe"`
}

// Agent is a pod that every node in scope needs.
type Agent struct {
	Name            string                `json:"name"`
	Namespace       string                `json:"namespace"`
	Selector        string                `json:"selector"`
	DaemonSet       string                `json:"daemonSet,omitempty"`
	NodeSelector    string                `json:"nodeSelector,omitempty"`
	NodeConditions  []NodeCondition       `json:"nodeConditions,omitempty"`
	Devices         []corev1.ResourceName `json:"devices,omitempty"`
	ProbeKubelet    bool                  `json:"probeKubelet,omitempty"`
	Handler         string                `json:"handler"`
	TaintAfter      metav1.Duration       `json:"taintAfter"`
	EvictAfter      *metav1.Duration      `json:"evictAfter,omitempty"`
	EvictSelector   string                `json:"evictSelector,omitempty"`
	EvictRequesting []corev1.ResourceName `json:"evictRequesting,omitempty"`
	DrainShuffle    *bool                 `json:"drainShuffle,omitempty"`
	Repair          *Repair               `json:"repair,omitempty"`
	StartupTaint    string                `json:"startupTaint,omitempty"`
	RecoverAfter    metav1.Duration       `json:"recoverAfter"`
	StartupGrace    metav1.Duration       `json:"startupGrace"`
}

// Repair is what is tried on a tainted node whose agent stays down.
type Repair struct {
	// After is the wait before the first restart of the agent's pod, and after each one.
	After    metav1.Duration `json:"after"`
	Restarts int             `json:"restarts"`
	// Condition, if set, becomes True on the Node once the restarts have not helped.
	Condition corev1.NodeConditionType `json:"condition,omitempty"`
}

// SetDefaults is called before the keys are decoded.
func (r *Repair) SetDefaults() {
	r.After = metav1.Duration{Duration: 2 * time.Minute}
	r.Restarts = 2
}

// NodeCondition is a state of a Node that counts as a failure of the agent.
type NodeCondition struct {
	Type   corev1.NodeConditionType `json:"type"`
	Status corev1.ConditionStatus   `json:"status"`
}

// KubeletProbe configures the probe of each kubelet's /healthz.
type KubeletProbe struct {
	Period                metav1.Duration `json:"period"`
	Timeout               metav1.Duration `json:"timeout"`
	CAFile                string          `json:"caFile,omitempty"`
	InsecureSkipTLSVerify bool            `json:"insecureSkipTLSVerify"`
	AllowLoopback         bool            `json:"allowLoopback"`
}

// Default is the section with nothing set.
func Default() Lifecycle {
	return Lifecycle{
		MaxUnhealthy:        intstr.FromString("20%"),
		MaxUnhealthyPerZone: intstr.FromString("55%"),
		TaintsPerSecond:     2,
		EvictionsPerSecond:  1,
		CoolDown:            metav1.Duration{Duration: 5 * time.Minute},
		KubeletProbe: KubeletProbe{
			Period:  metav1.Duration{Duration: 10 * time.Second},
			Timeout: metav1.Duration{Duration: 3 * time.Second},
		},
	}
}

// SetDefaults is called for each agent before its keys are decoded.
func (a *Agent) SetDefaults() {
	a.Handler = "generic"
	a.TaintAfter = metav1.Duration{Duration: time.Minute}
	a.RecoverAfter = metav1.Duration{Duration: 10 * time.Second}
	a.StartupGrace = metav1.Duration{Duration: 5 * time.Minute}
}
