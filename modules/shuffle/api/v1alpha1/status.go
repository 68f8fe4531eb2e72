package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// RemoteShuffleServiceStatus says how the cluster is, and who waits for what.
type RemoteShuffleServiceStatus struct {
	Phase  Phase  `json:"phase"`
	Reason string `json:"reason,omitempty"`
	// TargetKeys names the draining servers as revision/pod/ip:port.
	TargetKeys []string `json:"targetKeys,omitempty"`
	// DeletedKeys is read once, to resume an upgrade that Uniffle's operator began.
	DeletedKeys []string `json:"deletedKeys,omitempty"`

	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// +optional
	ReadyCoordinators int32 `json:"readyCoordinators"`
	// +optional
	ReadyServers int32 `json:"readyServers"`
	// +optional
	DrainingServers int32   `json:"drainingServers"`
	Drains          []Drain `json:"drains,omitempty"`
}

// Phase is one of the constants below.
type Phase string

// The phases. keelson never sets Failed.
const (
	Pending     Phase = "Pending"
	Running     Phase = "Running"
	Upgrading   Phase = "Upgrading"
	Terminating Phase = "Terminating"
	Failed      Phase = "Failed"
)

// The condition types.
const (
	// ConditionReady is true when the spec is in force and every pod is Ready.
	ConditionReady = "Ready"
	// ConditionSynced is false while servers have changes pending, or are upgrading.
	ConditionSynced = "ServersSynced"
	// ConditionExclusion is false while coordinators would ignore an exclusion.
	ConditionExclusion = "ExclusionEffective"
)

// Drain is one server on its way out.
type Drain struct {
	Pod     string      `json:"pod"`
	UID     types.UID   `json:"uid"`
	Cause   DrainCause  `json:"cause"`
	Step    DrainStep   `json:"step"`
	Message string      `json:"message,omitempty"`
	Since   metav1.Time `json:"since"`
	// ServerIDs are the server's lines in the exclusion file.
	ServerIDs []string `json:"serverIDs,omitempty"`
	// ExcludedAt is since when the coordinators have confirmed the exclusion.
	ExcludedAt *metav1.MicroTime `json:"excludedAt,omitempty"`
}

// DrainCause is why a server drains.
type DrainCause string

// The causes, from the strongest.
const (
	CauseTeardown  DrainCause = "Teardown"
	CauseScaleDown DrainCause = "ScaleDown"
	CauseRequested DrainCause = "Requested"
	CauseUpgrade   DrainCause = "Upgrade"
	CauseNode      DrainCause = "NodeLeaving"
)

// DrainStep is how far a drain has come.
type DrainStep string

// The steps, in order.
const (
	StepQueued    DrainStep = "Queued"
	StepExcluding DrainStep = "Excluding"
	StepEmptying  DrainStep = "Emptying"
	StepReleased  DrainStep = "Released"
)
