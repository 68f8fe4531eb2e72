package ray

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
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/platform/self"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

type (
	peer  = networkingv1.NetworkPolicyPeer
	rules []networkingv1.NetworkPolicyIngressRule
)

// wantsPolicies is false when KubeRay's own cover ingress: policies add up, so
// ours could only widen them.
func wantsPolicies(cluster *rayv1.RayCluster) bool {
	own := cluster.Spec.NetworkPolicy
	return own == nil || ptr.Deref(own.Mode, rayv1.NetworkPolicyDenyAll) == rayv1.NetworkPolicyDenyAllEgress
}

// policyInput is what a cluster's policies depend on, besides its spec and the configuration.
type policyInput struct {
	// others are the namespace's NetworkPolicies, and pods the cluster's.
	others []networkingv1.NetworkPolicy
	pods   []corev1.Pod
	// operators are the namespaces in which KubeRay's operator was found.
	operators []string
	// jobs names the RayJobs that select the cluster without owning it.
	jobs    []string
	keelson self.Namespace
	// verified says that the head has been seen to demand its token.
	verified bool
}

// policyBuilder writes the rules for one role.
type policyBuilder struct {
	policyInput
	cluster *rayv1.RayCluster
	prof    profile
	cfg     *KubeRayConfiguration
	ports   ports
	// minimal says that someone else restricts these pods. Policies add up, so each of our rules would undo theirs.
	// They then get only what Ray needs to work, and what the administrator has configured.
	minimal bool
	rules   rules
}

// policies returns those of the head and of the workers. They limit ingress only.
func policies(cluster *rayv1.RayCluster, prof profile, cfg *KubeRayConfiguration, in policyInput) []*networkingv1.NetworkPolicy {
	var all []*networkingv1.NetworkPolicy
	for _, role := range []rayv1.RayNodeType{rayv1.HeadNode, rayv1.WorkerNode} {
		b := &policyBuilder{policyInput: in, cluster: cluster, prof: prof, cfg: cfg, ports: portsOf(cluster)}
		b.minimal = layersIn(cfg, cluster.Namespace).policies == settings.RayPoliciesMinimal || len(restrictors(cluster, role, in)) > 0
		b.rules = rules{{From: []peer{{PodSelector: matching(utils.RayClusterLabelKey, cluster.Name)}}}}
		b.allowHostNetworkMembers()
		if role == rayv1.HeadNode {
			b.allowDashboardAndClient()
			b.allowPublishing()
		}
		b.allowServe()
		b.allowMetrics(role)
		for _, rule := range cfg.ExtraRules {
			b.rules.allow(rule.From, rule.Ports...)
		}
		all = append(all, &networkingv1.NetworkPolicy{
			ObjectMeta: childMeta(cluster, policyName(cluster, role)),
			Spec: networkingv1.NetworkPolicySpec{
				PodSelector: *matching(utils.RayClusterLabelKey, cluster.Name, utils.RayNodeTypeLabelKey, string(role)),
				PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
				Ingress:     b.rules,
			},
		})
	}
	return all
}

func policyName(cluster *rayv1.RayCluster, role rayv1.RayNodeType) string {
	if role == rayv1.HeadNode {
		return hashed(cluster.Name + "-head")
	}
	return hashed(cluster.Name + "-workers")
}

// allowHostNetworkMembers goes by address, as no selector matches a pod on the host's network. Others share that address, such as
// clients that come through a NodePort, so it does not get the ports that are for clients.
func (b *policyBuilder) allowHostNetworkMembers() {
	blocks := sets.New[string]()
	for _, pod := range b.pods {
		if !pod.Spec.HostNetwork || !metav1.IsControlledBy(&pod, b.cluster) {
			continue
		}
		for _, ip := range append(slices.Clip(pod.Status.PodIPs), corev1.PodIP{IP: pod.Status.PodIP}) {
			if address, err := netip.ParseAddr(ip.IP); err == nil {
				blocks.Insert(netip.PrefixFrom(address, address.BitLen()).String())
			}
		}
	}
	var peers []peer
	for _, block := range sets.List(blocks) {
		peers = append(peers, peer{IPBlock: &networkingv1.IPBlock{CIDR: block}})
	}
	if len(peers) > 0 {
		forClients := append([]int32{b.ports.dashboard, b.ports.rayDashboard, b.ports.client, utils.DefaultServingPort}, b.ports.serve...)
		b.rules = append(b.rules, networkingv1.NetworkPolicyIngressRule{From: peers, Ports: tcpExcept(forClients)})
	}
}

// unlessDefault drops a setting from a minimal policy if it names nothing beyond the defaults. A file that was copied from the example spells those out.
func unlessDefault[T any](b *policyBuilder, setting, byDefault []T) []T {
	added := func(item T) bool {
		return !slices.ContainsFunc(byDefault, func(other T) bool { return equality.Semantic.DeepEqual(item, other) })
	}
	if b.minimal && !slices.ContainsFunc(setting, added) {
		return nil
	}
	return setting
}

func (b *policyBuilder) operator() []peer {
	namespaces := sets.New(unlessDefault(b, b.cfg.OperatorNamespaces, settings.Default().OperatorNamespaces)...).Insert(b.operators...)
	return inNamespaces(sets.List(namespaces), matching(componentLabel, utils.ComponentName))
}

// submitters are the pods that submit RayJobs to the cluster. Before KubeRay 1.7, only the label of their Job tells them.
func (b *policyBuilder) submitters() []peer {
	jobs := sets.New(b.jobs...)
	kind, owner := origin(b.cluster)
	if kind == utils.RayJobCRD {
		jobs.Insert(owner)
	}
	names := slices.DeleteFunc(sets.List(jobs), func(name string) bool { return len(validation.IsValidLabelValue(name)) > 0 })
	var peers []peer
	if len(names) > 0 {
		peers = append(peers, peer{PodSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: batchv1.JobNameLabel, Operator: metav1.LabelSelectorOpIn, Values: names},
		}}})
	}
	// This lets in a RayJob that is created while keelson is down.
	if kind != utils.RayJobCRD && !b.minimal {
		peers = append(peers, peer{PodSelector: matching(utils.RayOriginatedFromCRDLabelKey, string(utils.RayJobCRD))})
	}
	return peers
}

// namespace is every pod in the cluster's namespace, or nobody in a minimal policy.
func (b *policyBuilder) namespace() []peer {
	if b.minimal {
		return nil
	}
	return []peer{{PodSelector: &metav1.LabelSelector{}}}
}

func (b *policyBuilder) allowDashboardAndClient() {
	token := demandsAToken(b.cluster, b.prof)
	if token {
		b.rules.allow(b.namespace(), b.ports.dashboard)
	}
	if token || b.prof.TLS != tlsNone {
		b.rules.allow(b.namespace(), b.ports.client)
	}
	b.rules.allow(slices.Concat(b.submitters(), b.operator(), layersIn(b.cfg, b.cluster.Namespace).dashboardPeers), b.ports.dashboard)
}

func (b *policyBuilder) allowPublishing() {
	// Setting ingressDomain is the administrator's word for ingressPeers, even if those are the default ones.
	open, routers := exposureOf(b.cluster, b.prof, b.cfg), b.cfg.IngressPeers
	prober := inNamespaces([]string{string(b.keelson)}, matching("app.kubernetes.io/name", "keelson"))
	switch {
	case open.routes:
		b.rules.allow(routers, proxyPort)
	case open.dashboard:
		b.rules.allow(slices.Concat(routers, prober), b.ports.dashboard)
	case !publishesItself(b.cluster, b.prof) || len(unlessDefault(b, routers, settings.Default().IngressPeers)) == 0:
	case b.verified:
		b.rules.allow(slices.Concat(routers, prober), b.ports.dashboard)
	default:
		b.rules.allow(prober, b.ports.dashboard)
	}
	if open.client {
		b.rules.allow(routers, b.ports.client)
	}
}

func (b *policyBuilder) allowServe() {
	if len(b.ports.serve) == 0 {
		return
	}
	from := slices.Clone(b.cfg.ServePeers)
	switch {
	case len(from) > 0:
	case b.ports.serveAssumed || b.minimal:
		from = b.namespace()
	default:
		b.rules = append(b.rules, networkingv1.NetworkPolicyIngressRule{Ports: tcp(b.ports.serve)})
		return
	}
	// The operator checks the health of a RayService's proxies.
	if kind, _ := origin(b.cluster); kind == utils.RayServiceCRD {
		from = append(from, b.operator()...)
	}
	b.rules.allow(from, b.ports.serve...)
}

func (b *policyBuilder) allowMetrics(role rayv1.RayNodeType) {
	ports := slices.Clone(b.ports.metrics)
	if role == rayv1.HeadNode {
		ports = append(ports, autoscalerMetricsPort, dashboardMetricsPort)
	}
	b.rules.allow(inNamespaces(unlessDefault(b, b.cfg.MonitoringNamespaces, settings.Default().MonitoringNamespaces), nil), ports...)
}

// allow adds nothing for no peers or no ports, which a rule would read as "all".
func (r *rules) allow(from []peer, ports ...int32) {
	if len(from) > 0 && len(ports) > 0 {
		*r = append(*r, networkingv1.NetworkPolicyIngressRule{From: from, Ports: tcp(ports)})
	}
}

func tcp(numbers []int32) (ports []networkingv1.NetworkPolicyPort) {
	for _, number := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		ports = append(ports, networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(number))})
	}
	return ports
}

func tcpExcept(numbers []int32) (ports []networkingv1.NetworkPolicyPort) {
	first := int32(1)
	for _, gap := range append(slices.Sorted(slices.Values(numbers)), math.MaxUint16+1) {
		if first < gap {
			ports = append(ports, networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(first)), EndPort: new(gap - 1)})
		}
		first = gap + 1
	}
	return ports
}

func matching(keysAndValues ...string) *metav1.LabelSelector {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for pair := range slices.Chunk(keysAndValues, 2) {
		selector.MatchLabels[pair[0]] = pair[1]
	}
	return selector
}

func inNamespaces(namespaces []string, pods *metav1.LabelSelector) (peers []peer) {
	for _, namespace := range namespaces {
		peers = append(peers, peer{NamespaceSelector: matching(corev1.LabelMetadataName, namespace), PodSelector: pods})
	}
	return peers
}
