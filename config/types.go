// Package config loads, defaults and validates keelson's configuration file.
package config

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The identity of the one file format.
const (
	APIVersion = "keelson.io/v1alpha1"
	Kind       = "Configuration"
)

// Configuration is the whole file. example.yaml documents every key.
type Configuration struct {
	APIVersion     string         `json:"apiVersion"`
	Kind           string         `json:"kind"`
	Namespace      string         `json:"namespace"`
	Log            Log            `json:"log"`
	Client         Client         `json:"client"`
	LeaderElection LeaderElection `json:"leaderElection"`
	Metrics        Metrics        `json:"metrics"`
	Health         Listener       `json:"health"`
	Webhook        Webhook        `json:"webhook"`
	Modules        Modules        `json:"modules"`
}

// Log selects how much is logged, and in which form.
type Log struct {
	Format    string `json:"format"`
	Verbosity int    `json:"verbosity"`
}

// Client limits requests to the API server. A QPS of zero sets no limit.
type Client struct {
	QPS   float32 `json:"qps"`
	Burst int     `json:"burst"`
}

// LeaderElection times the one Lease.
type LeaderElection struct {
	LeaseDuration metav1.Duration `json:"leaseDuration"`
	RenewDeadline metav1.Duration `json:"renewDeadline"`
	RetryPeriod   metav1.Duration `json:"retryPeriod"`
}

// Listener is a TCP address to serve on.
type Listener struct {
	BindAddress string `json:"bindAddress"`
}

// Off reports whether the listener is switched off.
func (l Listener) Off() bool { return l.BindAddress == "0" }

// Metrics is where and how /metrics is served.
type Metrics struct {
	Listener
	// Secure asks for TLS, and for a token that Kubernetes lets get /metrics.
	Secure bool `json:"secure"`
}

// Webhook is where and how admission is served.
type Webhook struct {
	Listener
	// CertDir holds tls.crt and tls.key, if someone else issues them and sets the CA bundles.
	CertDir string `json:"certDir,omitempty"`
}

// Modules holds one section for each module that has a switch.
type Modules struct {
	Shuffle   Shuffle              `json:"shuffle"`
	Scheduler Scheduler            `json:"scheduler"`
	Lifecycle Lifecycle            `json:"lifecycle"`
	Ray       KubeRayConfiguration `json:"ray"`
}

// Shuffle configures the Uniffle operator.
type Shuffle struct {
	Enabled bool `json:"enabled"`
}

// Scheduler configures the embedded kube-scheduler.
type Scheduler struct {
	Enabled bool `json:"enabled"`
	NUMA    NUMA `json:"numa"`
	// Profiles are KubeSchedulerProfiles, which the scheduler module decodes.
	Profiles []json.RawMessage `json:"profiles,omitempty"`
}

// NUMA holds the arguments of the NodeResourceTopology plugin.
type NUMA struct {
	ResourcePluginPolicy string                `json:"resourcePluginPolicy"`
	AlignedResources     []corev1.ResourceName `json:"alignedResources"`
	ScoringStrategy      ScoringStrategy       `json:"scoringStrategy"`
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

// Kubelet states settings of the selected nodes that no report carries.
type Kubelet struct {
	NodeSelector                 string `json:"nodeSelector,omitempty"`
	CPUManagerPolicy             string `json:"cpuManagerPolicy,omitempty"`
	MemoryManagerPolicy          string `json:"memoryManagerPolicy,omitempty"`
	FullPCPUsOnly                bool   `json:"fullPCPUsOnly,omitempty"`
	ThreadsPerCore               int64  `json:"threadsPerCore,omitempty"`
	PreferAlignCPUsByUncoreCache bool   `json:"preferAlignCPUsByUncoreCache,omitempty"`
	PreferClosestNUMANodes       bool   `json:"preferClosestNUMANodes,omitempty"`
}

// Lifecycle configures what happens when a node's agent fails.
type Lifecycle struct {
	Enabled bool    `json:"enabled"`
	DryRun  bool    `json:"dryRun"`
	Agents  []Agent `json:"agents,omitempty"`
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
	Name           string           `json:"name"`
	Namespace      string           `json:"namespace"`
	Selector       string           `json:"selector"`
	DaemonSet      string           `json:"daemonSet,omitempty"`
	NodeSelector   string           `json:"nodeSelector,omitempty"`
	NodeConditions []NodeCondition  `json:"nodeConditions,omitempty"`
	ProbeKubelet   bool             `json:"probeKubelet,omitempty"`
	Handler        string           `json:"handler"`
	TaintAfter     metav1.Duration  `json:"taintAfter"`
	EvictAfter     *metav1.Duration `json:"evictAfter,omitempty"`
	EvictSelector  string           `json:"evictSelector,omitempty"`
	RecoverAfter   metav1.Duration  `json:"recoverAfter"`
	StartupGrace   metav1.Duration  `json:"startupGrace"`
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

// KubeRayConfiguration configures the protection of RayClusters.
type KubeRayConfiguration struct {
	Enabled bool `json:"enabled"`
	// Namespaces is empty for all. In WarnNamespaces, admission only says what it would do.
	Namespaces       []string `json:"namespaces,omitempty"`
	WarnNamespaces   []string `json:"warnNamespaces,omitempty"`
	RequireToken     bool     `json:"requireToken"`
	MTLSEnabled      bool     `json:"mTLSEnabled"`
	InitImage        string   `json:"initImage"`
	ImagePullSecrets []string `json:"imagePullSecrets,omitempty"`
	ClusterDomain    string   `json:"clusterDomain"`
	// PodInjection is false to put TLS into every cluster's spec, even where a GitOps tool takes that for drift.
	PodInjection bool `json:"podInjection"`
	// Overrides apply in order, so a later one wins.
	Overrides []RayOverride `json:"overrides,omitempty"`

	// IngressDomain is what asks for clusters to be published.
	IngressDomain            string     `json:"ingressDomain,omitempty"`
	Ingress                  RayIngress `json:"ingress"`
	RayDashboardOAuthEnabled bool       `json:"rayDashboardOAuthEnabled"`
	OAuthProxyImage          string     `json:"oauthProxyImage,omitempty"`

	OperatorNamespaces   []string                         `json:"operatorNamespaces"`
	MonitoringNamespaces []string                         `json:"monitoringNamespaces"`
	IngressPeers         []networkingv1.NetworkPolicyPeer `json:"ingressPeers"`
	ServePeers           []networkingv1.NetworkPolicyPeer `json:"servePeers,omitempty"`
	ExtraRules           []RayRule                        `json:"extraRules,omitempty"`
	DashboardPeers       []networkingv1.NetworkPolicyPeer `json:"dashboardPeers,omitempty"`
}

// RayOverride switches the layers of protection in some namespaces. What it leaves out stays as it is.
type RayOverride struct {
	Namespaces      []string    `json:"namespaces"`
	TokenEnabled    *bool       `json:"tokenEnabled,omitempty"`
	MTLSEnabled     *bool       `json:"mTLSEnabled,omitempty"`
	NetworkPolicies RayPolicies `json:"networkPolicies,omitempty"`
	// DashboardPeers are added to those for all namespaces.
	DashboardPeers []networkingv1.NetworkPolicyPeer `json:"dashboardPeers,omitempty"`
}

// RayPolicies says how much a cluster's NetworkPolicies allow.
type RayPolicies string

const (
	// RayPoliciesStandard is minimal where another NetworkPolicy restricts the pods.
	RayPoliciesStandard RayPolicies = "standard"
	// RayPoliciesMinimal allows only what Ray needs, and what is configured.
	RayPoliciesMinimal RayPolicies = "minimal"
	// RayPoliciesNone makes no policy.
	RayPoliciesNone RayPolicies = "none"
)

// RayIngress shapes the Ingresses of published clusters.
type RayIngress struct {
	ClassName   string            `json:"className,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// A dashboard is published only with one of these two, as its token must not travel in the clear.
	TLSSecretName         string `json:"tlsSecretName,omitempty"`
	UseDefaultCertificate bool   `json:"useDefaultCertificate"`
}

// RayRule opens TCP ports of every Ray pod to more peers.
type RayRule struct {
	From  []networkingv1.NetworkPolicyPeer `json:"from"`
	Ports []int32                          `json:"ports"`
}
