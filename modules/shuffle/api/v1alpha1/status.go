package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// RemoteShuffleServiceStatus says how the cluster is, and who waits for what.
type RemoteShuffleServiceStatus struct {
	// Phase is Pending, Running, Upgrading or Terminating.
	Phase Phase `json:"phase"`
	// Reason says what is wrong or under way, if anything.
	Reason string `json:"reason,omitempty"`
	// TargetKeys names the draining servers as revision/pod/ip:port.
	TargetKeys []string `json:"targetKeys,omitempty"`
	// DeletedKeys is read once, to resume an upgrade that Uniffle's operator began.
	DeletedKeys []string `json:"deletedKeys,omitempty"`

	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready, ServersSynced and ExclusionEffective.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// ReadyCoordinators is the number of coordinators with a Ready pod.
	// +optional
	ReadyCoordinators int32 `json:"readyCoordinators"`
	// Replicas is the number of server pods.
	// +optional
	Replicas int32 `json:"replicas"`
	// Selector matches the server pods, for the scale subresource.
	Selector string `json:"selector,omitempty"`
	// ReadyServers is the number of server pods that are Ready.
	// +optional
	ReadyServers int32 `json:"readyServers"`
	// WorkingServers is the number of servers that a coordinator gives new work to.
	// +optional
	WorkingServers int32 `json:"workingServers"`
	// DrainingServers is the number of drains that are past the step Queued.
	// +optional
	DrainingServers int32 `json:"drainingServers"`
	// Drains lists the servers that are on their way out.
	Drains []Drain `json:"drains,omitempty"`
	// BusyServers lists the servers that held an app, or did not answer, when they were last asked. That is about once a minute.
	BusyServers []ServerLoad `json:"busyServers,omitempty"`
}

// ServerLoad is what one server holds.
type ServerLoad struct {
	// Pod is the name of the server's pod.
	Pod string `json:"pod"`
	// Apps is how many apps it holds.
	Apps int64 `json:"apps,omitempty"`
	// LargestApps has the IDs of up to three of them, in alphabetical order.
	LargestApps []string `json:"largestApps,omitempty"`
	// Unreachable says that it did not answer.
	Unreachable bool `json:"unreachable,omitempty"`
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
	// ConditionReady is true when the spec is in force, every pod is Ready and the servers are registered.
	ConditionReady = "Ready"
	// ConditionSynced is false while servers have changes pending, or are upgrading.
	ConditionSynced = "ServersSynced"
	// ConditionExclusion is false while coordinators would ignore an exclusion.
	ConditionExclusion = "ExclusionEffective"
)

// These are the reasons of false conditions that keelson itself tells apart.
const (
	ReasonTerminating            = "Terminating"
	ReasonPodsNotReady           = "PodsNotReady"
	ReasonCoordinatorUnreachable = "CoordinatorUnreachable"
	ReasonServersNotRegistered   = "ServersNotRegistered"
	ReasonNotApplied             = "NotApplied"
	ReasonUpgrading              = "Upgrading"
	ReasonScalingDown            = "ScalingDown"
)

// Drain is one server on its way out.
type Drain struct {
	// Pod is the name of the server's pod.
	Pod string `json:"pod"`
	// UID is that pod's UID.
	UID types.UID `json:"uid"`
	// Cause is Teardown, Requested, ScaleDown, Upgrade, Preempted or NodeLeaving.
	Cause DrainCause `json:"cause"`
	// Step is Queued, Excluding, Emptying or Released.
	Step DrainStep `json:"step"`
	// Message says what the drain waits for.
	Message string `json:"message,omitempty"`
	// Since is when the drain was queued, or when it left the queue.
	Since metav1.Time `json:"since"`
	// ServerIDs are the server's lines in the exclusion file.
	ServerIDs []string `json:"serverIDs,omitempty"`
	// ExcludedAt is since when the coordinators have confirmed the exclusion.
	ExcludedAt *metav1.MicroTime `json:"excludedAt,omitempty"`
}

// DrainCause is why a server drains.
type DrainCause string

// The causes. A server that has several shows the first.
const (
	CauseTeardown  DrainCause = "Teardown"
	CauseScaleDown DrainCause = "ScaleDown"
	CauseRequested DrainCause = "Requested"
	CauseUpgrade   DrainCause = "Upgrade"
	CausePreempted DrainCause = "Preempted"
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
