package resources

import (
	"math"
	"net/netip"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// The head's autoscaler and dashboard export metrics on ports of their own.
const (
	autoscalerMetricsPort = 44217
	dashboardMetricsPort  = 44227
)

type peer = networkingv1.NetworkPolicyPeer

// ruleBuilder builds the ingress rules for the pods of one role.
type ruleBuilder struct {
	cluster *rayv1.RayCluster
	profile profile.Profile
	cfg     *settings.Config
	in      PolicyInput
	ports   profile.Ports
	role    rayv1.RayNodeType
	// minimal limits the rules to what Ray needs and what the administrator has configured. It is for pods that
	// someone else restricts: policies add up, so every further rule would undo that restriction.
	minimal bool

	rules []networkingv1.NetworkPolicyIngressRule
}

func (b *ruleBuilder) build() []networkingv1.NetworkPolicyIngressRule {
	members := peer{PodSelector: withLabel(utils.RayClusterLabelKey, b.cluster.Name)}
	b.rules = []networkingv1.NetworkPolicyIngressRule{{From: []peer{members}}}
	if b.in.PortsUnknown(b.cluster) {
		return b.rules
	}
	b.allowHostNetworkMembers()
	if b.role == rayv1.HeadNode {
		b.allowDashboardAndClient()
		b.allowPublished()
	}
	b.allowServe()
	b.allowMetrics()
	for _, extra := range b.cfg.ExtraRules {
		b.allow(extra.From, extra.Ports...)
	}
	return b.rules
}

// allow adds no rule if there are no peers or no ports, because an empty list in a rule means "all".
func (b *ruleBuilder) allow(from []peer, ports ...int32) {
	if len(from) > 0 && len(ports) > 0 {
		b.rules = append(b.rules, networkingv1.NetworkPolicyIngressRule{From: from, Ports: tcpPorts(ports)})
	}
}

// allowHostNetworkMembers admits the cluster's hostNetwork pods by address, because no selector matches them.
// Other traffic has the same address, such as clients that come through a NodePort, so the ports for clients stay
// closed to it.
func (b *ruleBuilder) allowHostNetworkMembers() {
	cidrs := sets.New[string]()
	for i := range b.in.Pods {
		pod := &b.in.Pods[i]
		if !pod.Spec.HostNetwork || !metav1.IsControlledBy(pod, b.cluster) {
			continue
		}
		for _, ip := range slices.Concat(pod.Status.PodIPs, []corev1.PodIP{{IP: pod.Status.PodIP}}) {
			if address, err := netip.ParseAddr(ip.IP); err == nil {
				cidrs.Insert(netip.PrefixFrom(address, address.BitLen()).String())
			}
		}
	}
	if cidrs.Len() == 0 {
		return
	}
	var nodes []peer
	for _, cidr := range sets.List(cidrs) {
		nodes = append(nodes, peer{IPBlock: &networkingv1.IPBlock{CIDR: cidr}})
	}
	forClients := []int32{b.ports.Dashboard, b.ports.RayDashboard, b.ports.Client, utils.DefaultServingPort}
	forClients = append(forClients, b.ports.Serve...)
	b.rules = append(b.rules, networkingv1.NetworkPolicyIngressRule{From: nodes, Ports: tcpPortsExcept(forClients)})
}

func (b *ruleBuilder) allowDashboardAndClient() {
	requiresToken := profile.RequiresToken(b.cluster, b.profile)
	if requiresToken {
		b.allow(b.namespacePeers(), b.ports.Dashboard)
	}
	if requiresToken || b.profile.TLS != profile.TLSNone {
		b.allow(b.namespacePeers(), b.ports.Client)
	}
	configured := b.cfg.LayersIn(b.cluster.Namespace).DashboardPeers
	b.allow(slices.Concat(b.submitterPeers(), b.operatorPeers(), configured), b.ports.Dashboard)
}

// allowPublished admits the ingress controller to what is published, and keelson to a dashboard that it must check.
func (b *ruleBuilder) allowPublished() {
	exposure := ExposureOf(b.cluster, b.profile, b.cfg)
	routers := b.cfg.IngressPeers
	keelson := inNamespaces([]string{b.in.KeelsonNamespace}, withLabel("app.kubernetes.io/name", "keelson"))
	// By setting ingressDomain the administrator has asked for the routers, so even a minimal policy admits the
	// default ones. An author who sets enableIngress does not have that authority.
	kubeRayPublishes := KubeRayIngressEnabled(b.cluster, b.profile) &&
		len(unlessDefault(b, routers, settings.Default().IngressPeers)) > 0

	switch {
	case exposure.Routes:
		b.allow(routers, profile.ProxyPort)
	case exposure.Dashboard, kubeRayPublishes && b.in.DashboardVerified:
		b.allow(slices.Concat(routers, keelson), b.ports.Dashboard)
	case kubeRayPublishes:
		b.allow(keelson, b.ports.Dashboard)
	}
	if exposure.Client {
		b.allow(routers, b.ports.Client)
	}
}

func (b *ruleBuilder) allowServe() {
	if len(b.ports.Serve) == 0 {
		return
	}
	from := b.cfg.ServePeers
	if len(from) == 0 {
		if !b.ports.ServeAssumed && !b.minimal {
			// A rule without peers admits everyone.
			b.rules = append(b.rules, networkingv1.NetworkPolicyIngressRule{Ports: tcpPorts(b.ports.Serve)})
			return
		}
		from = b.namespacePeers()
	}
	// The operator checks the health of a RayService's proxies.
	if kind, _ := profile.Origin(b.cluster); kind == utils.RayServiceCRD {
		from = slices.Concat(from, b.operatorPeers())
	}
	b.allow(from, b.ports.Serve...)
}

func (b *ruleBuilder) allowMetrics() {
	ports := slices.Clone(b.ports.Metrics)
	if b.role == rayv1.HeadNode {
		ports = append(ports, autoscalerMetricsPort, dashboardMetricsPort)
	}
	namespaces := unlessDefault(b, b.cfg.MonitoringNamespaces, settings.Default().MonitoringNamespaces)
	b.allow(inNamespaces(namespaces, nil), ports...)
}

// namespacePeers selects every pod in the cluster's namespace, or none in a minimal policy.
func (b *ruleBuilder) namespacePeers() []peer {
	if b.minimal {
		return nil
	}
	return []peer{{PodSelector: &metav1.LabelSelector{}}}
}

// operatorPeers selects the pods of KubeRay's operator.
func (b *ruleBuilder) operatorPeers() []peer {
	namespaces := sets.New(b.in.OperatorNamespaces...)
	namespaces.Insert(unlessDefault(b, b.cfg.OperatorNamespaces, settings.Default().OperatorNamespaces)...)
	return inNamespaces(sets.List(namespaces), withLabel(ComponentLabel, utils.ComponentName))
}

// submitterPeers selects the pods that submit RayJobs to the cluster. Before KubeRay 1.7, they can be recognised
// only by the name of their Job.
func (b *ruleBuilder) submitterPeers() []peer {
	jobs := sets.New(b.in.SelectingJobs...)
	kind, owner := profile.Origin(b.cluster)
	if kind == utils.RayJobCRD {
		jobs.Insert(owner)
	}
	names := slices.DeleteFunc(sets.List(jobs), func(name string) bool {
		return len(validation.IsValidLabelValue(name)) > 0
	})

	var peers []peer
	if len(names) > 0 {
		byJob := metav1.LabelSelectorRequirement{Key: batchv1.JobNameLabel, Operator: metav1.LabelSelectorOpIn, Values: names}
		selector := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{byJob}}
		peers = append(peers, peer{PodSelector: selector})
	}
	// This peer admits the submitter of a RayJob that is created while keelson is down.
	if kind != utils.RayJobCRD && !b.minimal {
		peers = append(peers, peer{PodSelector: withLabel(utils.RayOriginatedFromCRDLabelKey, string(utils.RayJobCRD))})
	}
	return peers
}

// unlessDefault returns a setting, except that a minimal policy ignores one that names nothing beyond its defaults.
// A file that was copied from the example spells the defaults out, so their presence shows no intent.
func unlessDefault[T any](b *ruleBuilder, setting, defaults []T) []T {
	if !b.minimal {
		return setting
	}
	for _, item := range setting {
		isDefault := slices.ContainsFunc(defaults, func(other T) bool { return equality.Semantic.DeepEqual(item, other) })
		if !isDefault {
			return setting
		}
	}
	return nil
}

func tcpPort(number int32) networkingv1.NetworkPolicyPort {
	return networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(number))}
}

func tcpPorts(numbers []int32) []networkingv1.NetworkPolicyPort {
	var ports []networkingv1.NetworkPolicyPort
	for _, number := range sets.List(sets.New(numbers...)) {
		ports = append(ports, tcpPort(number))
	}
	return ports
}

// tcpPortsExcept returns the ranges between the excluded ports.
func tcpPortsExcept(excluded []int32) []networkingv1.NetworkPolicyPort {
	var ranges []networkingv1.NetworkPolicyPort
	first := int32(1)
	for _, gap := range append(sets.List(sets.New(excluded...)), math.MaxUint16+1) {
		if first < gap {
			portRange := tcpPort(first)
			portRange.EndPort = new(gap - 1)
			ranges = append(ranges, portRange)
		}
		first = gap + 1
	}
	return ranges
}

func withLabel(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

// inNamespaces selects pods in each of the namespaces. A nil selector stands for all pods.
func inNamespaces(namespaces []string, pods *metav1.LabelSelector) []peer {
	var peers []peer
	for _, namespace := range namespaces {
		peers = append(peers, peer{NamespaceSelector: withLabel(corev1.LabelMetadataName, namespace), PodSelector: pods})
	}
	return peers
}
