package config

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	networkingv1 "k8s.io/api/networking/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/leaderelection"
)

// Validate returns every fault of a decoded configuration.
func (c *Configuration) Validate() field.ErrorList {
	var f faults
	f.oneOf(field.NewPath("apiVersion"), c.APIVersion, APIVersion)
	f.oneOf(field.NewPath("kind"), c.Kind, Kind)
	f.name(field.NewPath("namespace"), c.Namespace, validation.IsDNS1123Label)
	f.oneOf(field.NewPath("log", "format"), c.Log.Format, "json", "text")
	require(&f, c.Log.Verbosity >= 0 && c.Log.Verbosity <= 6, field.NewPath("log", "verbosity"), c.Log.Verbosity, "must be from 0 to 6")
	require(&f, c.Client.QPS >= 0, field.NewPath("client", "qps"), c.Client.QPS, "must not be negative")
	require(&f, c.Client.Burst > 0 || c.Client.Burst == 0 && c.Client.QPS <= 0,
		field.NewPath("client", "burst"), c.Client.Burst, "must be positive when qps is set")
	f.leaderElection(field.NewPath("leaderElection"), c.LeaderElection)
	f.listener(field.NewPath("metrics", "bindAddress"), c.Metrics.Listener)
	f.listener(field.NewPath("health", "bindAddress"), c.Health)
	f.listener(field.NewPath("webhook", "bindAddress"), c.Webhook.Listener)
	require(&f, !c.Webhook.Off() || len(c.Modules.WithWebhooks(true)) == 0, field.NewPath("webhook", "bindAddress"),
		c.Webhook.BindAddress, "cannot be off while these modules are on: "+strings.Join(c.Modules.WithWebhooks(true), ", "))

	modules := field.NewPath("modules")
	f = append(f, c.Modules.Scheduler.NUMA.Validate(modules.Child("scheduler", "numa"))...)
	f.lifecycle(modules.Child("lifecycle"), c.Modules.Lifecycle)
	f.ray(modules.Child("ray"), c.Modules.Ray)
	return field.ErrorList(f)
}

// Validate checks the plugin's arguments, which a profile can also hold.
func (n NUMA) Validate(path *field.Path) field.ErrorList {
	var f faults
	f.oneOf(path.Child("resourcePluginPolicy"), n.ResourcePluginPolicy, PolicyDynamic, PolicyNative)
	require(&f, len(n.AlignedResources) > 0, path.Child("alignedResources"), n.AlignedResources, "must name a resource")
	for i, name := range n.AlignedResources {
		f.name(path.Child("alignedResources").Index(i), string(name), validation.IsQualifiedName)
	}
	scoring := path.Child("scoringStrategy")
	f.oneOf(scoring.Child("type"), n.ScoringStrategy.Type, LeastAllocated, MostAllocated, BalancedAllocation, LeastNUMANodes)
	for i, r := range n.ScoringStrategy.Resources {
		at := scoring.Child("resources").Index(i)
		f.name(at.Child("name"), string(r.Name), validation.IsQualifiedName)
		require(&f, r.Weight >= 0 && r.Weight <= 100, at.Child("weight"), r.Weight, "must be from 0 to 100")
	}
	f.selector(path.Child("unconstrainedNodes"), n.UnconstrainedNodes)
	for i, k := range n.Kubelets {
		at := path.Child("kubelets").Index(i)
		f.selector(at.Child("nodeSelector"), k.NodeSelector)
		if k.CPUManagerPolicy != "" {
			f.oneOf(at.Child("cpuManagerPolicy"), k.CPUManagerPolicy, "static", "none")
		}
		if k.MemoryManagerPolicy != "" {
			f.oneOf(at.Child("memoryManagerPolicy"), k.MemoryManagerPolicy, "Static", "None")
		}
		require(&f, k.ThreadsPerCore >= 1 && k.ThreadsPerCore <= 8 || k.ThreadsPerCore == 0 && !k.FullPCPUsOnly,
			at.Child("threadsPerCore"), k.ThreadsPerCore, "must be from 1 to 8; fullPCPUsOnly needs it")
	}
	return field.ErrorList(f)
}

type faults field.ErrorList

func require[T any](f *faults, ok bool, path *field.Path, value T, cause string) {
	if !ok {
		*f = append(*f, field.Invalid(path, value, cause))
	}
}

func (f *faults) oneOf(path *field.Path, value string, allowed ...string) {
	if !slices.Contains(allowed, value) {
		*f = append(*f, field.NotSupported(path, value, allowed))
	}
}

func (f *faults) name(path *field.Path, value string, check func(string) []string) {
	if value == "" {
		*f = append(*f, field.Required(path, ""))
		return
	}
	causes := check(value)
	require(f, len(causes) == 0, path, value, strings.Join(causes, "; "))
}

func (f *faults) selector(path *field.Path, value string) {
	if _, err := labels.Parse(value); err != nil {
		*f = append(*f, field.Invalid(path, value, "must be a label selector: "+err.Error()))
	}
}

func (f *faults) atLeast(path *field.Path, d metav1.Duration, least time.Duration) {
	require(f, d.Duration >= least, path, d.Duration.String(), "must be at least "+least.String())
}

func (f *faults) listener(path *field.Path, l Listener) {
	_, port, err := net.SplitHostPort(l.BindAddress)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	require(f, err == nil || l.Off(), path, l.BindAddress, `must be host:port or :port, or 0 for off`)
}

func (f *faults) leaderElection(path *field.Path, l LeaderElection) {
	f.atLeast(path.Child("retryPeriod"), l.RetryPeriod, 100*time.Millisecond)
	require(f, float64(l.RenewDeadline.Duration) > leaderelection.JitterFactor*float64(l.RetryPeriod.Duration),
		path.Child("renewDeadline"), l.RenewDeadline.Duration.String(), "must be more than 1.2 times retryPeriod")
	// The Lease stores whole seconds.
	require(f, l.LeaseDuration.Truncate(time.Second) > l.RenewDeadline.Duration,
		path.Child("leaseDuration"), l.LeaseDuration.Duration.String(), "must, in whole seconds, be more than renewDeadline")
}

func (f *faults) limit(path *field.Path, limit intstr.IntOrString) {
	n, err := intstr.GetScaledValueFromIntOrPercent(&limit, 100, false)
	require(f, err == nil && n >= 0 && (limit.Type == intstr.Int || n <= 100), path, limit.String(), "must be a number of nodes, or from 0% to 100%")
}

func (f *faults) lifecycle(path *field.Path, l Lifecycle) {
	f.limit(path.Child("maxUnhealthy"), l.MaxUnhealthy)
	f.limit(path.Child("maxUnhealthyPerZone"), l.MaxUnhealthyPerZone)
	probe := path.Child("kubeletProbe")
	f.atLeast(probe.Child("period"), l.KubeletProbe.Period, 100*time.Millisecond)
	f.atLeast(probe.Child("timeout"), l.KubeletProbe.Timeout, 100*time.Millisecond)
	require(f, l.KubeletProbe.CAFile == "" || !l.KubeletProbe.InsecureSkipTLSVerify, probe.Child("caFile"), l.KubeletProbe.CAFile, "has no effect with insecureSkipTLSVerify")
	require(f, l.TaintsPerSecond > 0, path.Child("taintsPerSecond"), l.TaintsPerSecond, "must be positive")
	require(f, l.EvictionsPerSecond > 0, path.Child("evictionsPerSecond"), l.EvictionsPerSecond, "must be positive")
	f.atLeast(path.Child("coolDown"), l.CoolDown, 0)
	seen := sets.New[string]()
	for i, a := range l.Agents {
		at := path.Child("agents").Index(i)
		f.name(at.Child("name"), a.Name, validation.IsDNS1123Label)
		if seen.Has(a.Name) {
			*f = append(*f, field.Duplicate(at.Child("name"), a.Name))
		}
		seen.Insert(a.Name)
		f.name(at.Child("namespace"), a.Namespace, validation.IsDNS1123Label)
		if strings.TrimSpace(a.Selector) == "" {
			*f = append(*f, field.Required(at.Child("selector"), "an empty selector would take any pod for the agent"))
		}
		f.selector(at.Child("selector"), a.Selector)
		f.selector(at.Child("nodeSelector"), a.NodeSelector)
		f.selector(at.Child("evictSelector"), a.EvictSelector)
		require(f, a.EvictSelector == "" || a.EvictAfter != nil, at.Child("evictSelector"), a.EvictSelector, "has no effect without evictAfter")
		for j, condition := range a.NodeConditions {
			f.name(at.Child("nodeConditions").Index(j).Child("type"), string(condition.Type), validation.IsQualifiedName)
			f.oneOf(at.Child("nodeConditions").Index(j).Child("status"), string(condition.Status), "True", "False", "Unknown")
		}
		f.atLeast(at.Child("taintAfter"), a.TaintAfter, time.Millisecond)
		f.atLeast(at.Child("recoverAfter"), a.RecoverAfter, 0)
		f.atLeast(at.Child("startupGrace"), a.StartupGrace, 0)
		if a.EvictAfter != nil {
			require(f, a.EvictAfter.Duration >= a.TaintAfter.Duration, at.Child("evictAfter"),
				a.EvictAfter.Duration.String(), "must be at least taintAfter, which is "+a.TaintAfter.Duration.String())
		}
	}
}

func (f *faults) ray(path *field.Path, r KubeRayConfiguration) {
	image := func(key, name string) {
		if _, err := reference.ParseNormalizedNamed(name); err != nil {
			*f = append(*f, field.Invalid(path.Child(key), name, err.Error()))
		}
	}
	names := func(key string, list []string, valid func(string) []string) {
		for i, name := range list {
			f.name(path.Child(key).Index(i), name, valid)
		}
	}
	optional := func(path *field.Path, name string) {
		if name != "" {
			f.name(path, name, validation.IsDNS1123Subdomain)
		}
	}
	if image("initImage", r.InitImage); r.OAuthProxyImage != "" {
		image("oauthProxyImage", r.OAuthProxyImage)
	}
	f.name(path.Child("clusterDomain"), r.ClusterDomain, validation.IsDNS1123Subdomain)
	optional(path.Child("ingressDomain"), r.IngressDomain)
	optional(path.Child("ingress", "className"), r.Ingress.ClassName)
	optional(path.Child("ingress", "tlsSecretName"), r.Ingress.TLSSecretName)
	*f = append(*f, apivalidation.ValidateAnnotations(r.Ingress.Annotations, path.Child("ingress", "annotations"))...)
	names("imagePullSecrets", r.ImagePullSecrets, validation.IsDNS1123Subdomain)
	names("namespaces", r.Namespaces, validation.IsDNS1123Label)
	names("warnNamespaces", r.WarnNamespaces, validation.IsDNS1123Label)
	names("operatorNamespaces", r.OperatorNamespaces, validation.IsDNS1123Label)
	names("monitoringNamespaces", r.MonitoringNamespaces, validation.IsDNS1123Label)
	f.peers(path.Child("dashboardPeers"), r.DashboardPeers)
	f.peers(path.Child("ingressPeers"), r.IngressPeers)
	f.peers(path.Child("servePeers"), r.ServePeers)
	for i, override := range r.Overrides {
		at := path.Child("overrides").Index(i)
		require(f, len(override.Namespaces) > 0, at.Child("namespaces"), field.OmitValueType{}, "must name a namespace")
		for j, name := range override.Namespaces {
			f.name(at.Child("namespaces").Index(j), name, validation.IsDNS1123Label)
		}
		known := []RayPolicies{RayPoliciesStandard, RayPoliciesMinimal, RayPoliciesNone}
		if override.NetworkPolicies != "" && !slices.Contains(known, override.NetworkPolicies) {
			*f = append(*f, field.NotSupported(at.Child("networkPolicies"), override.NetworkPolicies, known))
		}
		f.peers(at.Child("dashboardPeers"), override.DashboardPeers)
	}
	for i, rule := range r.ExtraRules {
		at := path.Child("extraRules").Index(i)
		require(f, len(rule.From) > 0 && len(rule.Ports) > 0, at, field.OmitValueType{}, "needs both from and ports")
		f.peers(at.Child("from"), rule.From)
		for j, port := range rule.Ports {
			require(f, port > 0 && port < 1<<16, at.Child("ports").Index(j), port, "must be from 1 to 65535")
		}
	}
}

func (f *faults) peers(path *field.Path, peers []networkingv1.NetworkPolicyPeer) {
	for i, peer := range peers {
		f.peer(path.Index(i), peer)
	}
}

func (f *faults) peer(path *field.Path, peer networkingv1.NetworkPolicyPeer) {
	selects := peer.PodSelector != nil || peer.NamespaceSelector != nil
	require(f, selects != (peer.IPBlock != nil), path, field.OmitValueType{}, "needs either ipBlock, or podSelector and/or namespaceSelector")
	var strict metavalidation.LabelSelectorValidationOptions
	*f = append(*f, metavalidation.ValidateLabelSelector(peer.PodSelector, strict, path.Child("podSelector"))...)
	*f = append(*f, metavalidation.ValidateLabelSelector(peer.NamespaceSelector, strict, path.Child("namespaceSelector"))...)
	if block := peer.IPBlock; block != nil {
		*f = append(*f, validation.IsValidCIDR(path.Child("ipBlock", "cidr"), block.CIDR)...)
		for i, cidr := range block.Except {
			*f = append(*f, validation.IsValidCIDR(path.Child("ipBlock", "except").Index(i), cidr)...)
		}
	}
}
