package ray

import (
	"slices"
	"strconv"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/platform"
)

// The head's autoscaler and dashboard export metrics on ports of their own.
const (
	autoscalerMetricsPort = 44217
	dashboardMetricsPort  = 44227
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

// policies returns those of the head and of the workers. They limit ingress only.
// verified says that the head has been seen to demand its token.
func policies(cluster *rayv1.RayCluster, prof profile, cfg *KubeRayConfiguration, keelson platform.Namespace, verified bool) []*networkingv1.NetworkPolicy {
	members := []peer{{PodSelector: matching(utils.RayClusterLabelKey, cluster.Name)}}
	head, workers := rules{{From: members}}, rules{{From: members}}
	p := portsOf(cluster)

	token := hasToken(cluster, prof)
	neighbours := []peer{{PodSelector: &metav1.LabelSelector{}}}
	if token {
		head.allow(neighbours, p.dashboard)
	}
	if token || prof.TLS != tlsNone {
		head.allow(neighbours, p.client)
	}
	if kind, owner := origin(cluster); kind == utils.RayJobCRD {
		head.allow([]peer{{PodSelector: matching(utils.RayOriginatedFromCRDLabelKey, string(kind), utils.RayOriginatedFromCRNameLabelKey, owner)}}, p.dashboard)
	} else {
		head.allow([]peer{{PodSelector: matching(utils.RayOriginatedFromCRDLabelKey, string(utils.RayJobCRD))}}, p.dashboard)
	}
	operator := inNamespaces(cfg.OperatorNamespaces, matching("app.kubernetes.io/component", utils.ComponentName))
	head.allow(slices.Concat(operator, cfg.DashboardPeers), p.dashboard)

	open, prober := exposureOf(cluster, prof, cfg), inNamespaces([]string{string(keelson)}, matching("app.kubernetes.io/name", "keelson"))
	switch {
	case open.routes:
		head.allow(cfg.IngressPeers, proxyPort)
	case open.dashboard || verified:
		head.allow(slices.Concat(cfg.IngressPeers, prober), p.dashboard)
	case publishesItself(cluster, prof):
		head.allow(prober, p.dashboard)
	}
	if open.client {
		head.allow(cfg.IngressPeers, p.client)
	}
	for _, rule := range cfg.ExtraRules {
		head.allow(rule.From, rule.Ports...)
		workers.allow(rule.From, rule.Ports...)
	}

	monitoring := inNamespaces(cfg.MonitoringNamespaces, nil)
	head.allow(monitoring, append(slices.Clone(p.metrics), autoscalerMetricsPort, dashboardMetricsPort)...)
	workers.allow(monitoring, p.metrics...)
	if len(p.serve) > 0 {
		serve := networkingv1.NetworkPolicyIngressRule{Ports: tcp(p.serve)}
		if len(cfg.ServePeers) > 0 {
			serve.From = slices.Concat(cfg.ServePeers, operator)
		}
		head, workers = append(head, serve), append(workers, serve)
	}
	return []*networkingv1.NetworkPolicy{
		policy(cluster, "-head", rayv1.HeadNode, head),
		policy(cluster, "-workers", rayv1.WorkerNode, workers),
	}
}

func policy(cluster *rayv1.RayCluster, suffix string, role rayv1.RayNodeType, ingress rules) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{
		ObjectMeta: childMeta(cluster, hashed(cluster.Name+suffix)),
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: *matching(utils.RayClusterLabelKey, cluster.Name, utils.RayNodeTypeLabelKey, string(role)),
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress:     ingress,
		},
	}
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

type ports struct {
	dashboard, client int32
	metrics, serve    []int32
}

// portsOf trusts rayStartParams, which Ray obeys, over port names, which it does not.
func portsOf(cluster *rayv1.RayCluster) (p ports) {
	var control []int32
	for g := range groups(cluster) {
		if g.head {
			p.dashboard = g.port("dashboard-port", utils.DefaultDashboardPort)
			p.client = g.port("ray-client-server-port", utils.DefaultClientPort)
			control = append(control, p.dashboard, p.client, g.port("port", utils.DefaultGcsServerPort))
		}
		control = append(control, g.port("dashboard-agent-listen-port", utils.DefaultDashboardAgentListenPort))
		p.metrics = append(p.metrics, g.port("metrics-export-port", utils.DefaultMetricsPort))
		for _, container := range g.pod.Containers[:min(1, len(g.pod.Containers))] {
			for _, port := range container.Ports {
				if port.Name == utils.ServingPortName || strings.HasPrefix(port.Name, utils.ServingPortName+"-") {
					p.serve = append(p.serve, port.ContainerPort)
				}
			}
		}
	}
	if kind, _ := origin(cluster); kind == utils.RayServiceCRD && len(p.serve) == 0 {
		p.serve = []int32{utils.DefaultServingPort}
	}
	// Calling a control port "serve" must not open it to everyone.
	closed := func(port int32) bool { return slices.Contains(control, port) || port < 1 || port > 65535 }
	p.serve, p.metrics = slices.DeleteFunc(p.serve, closed), slices.DeleteFunc(p.metrics, closed)
	return p
}

func (g group) port(param string, fallback int32) int32 {
	if number, err := strconv.ParseUint(g.params[param], 10, 16); err == nil && number > 0 {
		return int32(number)
	}
	return fallback
}
