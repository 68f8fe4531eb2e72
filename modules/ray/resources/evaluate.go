package resources

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Endpoint is one end of a connection, as NetworkPolicies see it.
type Endpoint struct {
	Pod             *corev1.Pod
	NamespaceLabels labels.Set
}

// Rule is an ingress or egress rule of a NetworkPolicy.
type Rule struct {
	Policy *networkingv1.NetworkPolicy
	peers  []peer
	ports  []networkingv1.NetworkPolicyPort
}

// Isolation is what NetworkPolicies say about one pod, in one direction, for one TCP port.
type Isolation struct {
	// Policies names the policies that isolate the pod. If there are none, all traffic is allowed.
	Policies []string
	// Rules are the rules of those policies that cover the port.
	Rules []Rule
}

// IngressIsolation evaluates policies for connections to a port of a pod.
func IngressIsolation(policies []networkingv1.NetworkPolicy, pod *corev1.Pod, port int32) Isolation {
	var isolation Isolation
	for _, policy := range isolating(policies, pod, networkingv1.PolicyTypeIngress) {
		isolation.Policies = append(isolation.Policies, policy.Name)
		for _, rule := range policy.Spec.Ingress {
			isolation.addIfCovers(Rule{Policy: policy, peers: rule.From, ports: rule.Ports}, pod, port)
		}
	}
	return isolation
}

// EgressIsolation evaluates policies for connections from a pod to a port of destination.
func EgressIsolation(policies []networkingv1.NetworkPolicy, pod, destination *corev1.Pod, port int32) Isolation {
	var isolation Isolation
	for _, policy := range isolating(policies, pod, networkingv1.PolicyTypeEgress) {
		isolation.Policies = append(isolation.Policies, policy.Name)
		for _, rule := range policy.Spec.Egress {
			isolation.addIfCovers(Rule{Policy: policy, peers: rule.To, ports: rule.Ports}, destination, port)
		}
	}
	return isolation
}

// RuleFor finds the first rule whose peers include the other end of the connection.
func (i *Isolation) RuleFor(other Endpoint) (Rule, bool) {
	for _, rule := range i.Rules {
		matches := func(p peer) bool { return peerMatches(p, rule.Policy.Namespace, other) }
		if len(rule.peers) == 0 || slices.ContainsFunc(rule.peers, matches) {
			return rule, true
		}
	}
	return Rule{}, false
}

func (i *Isolation) addIfCovers(rule Rule, destination *corev1.Pod, port int32) {
	matches := func(p networkingv1.NetworkPolicyPort) bool { return portMatches(p, destination, port) }
	if len(rule.ports) == 0 || slices.ContainsFunc(rule.ports, matches) {
		i.Rules = append(i.Rules, rule)
	}
}

func isolating(
	policies []networkingv1.NetworkPolicy, pod *corev1.Pod, direction networkingv1.PolicyType,
) []*networkingv1.NetworkPolicy {
	// Network plugins apply no policy to a pod on the host's network.
	if pod.Spec.HostNetwork {
		return nil
	}
	var found []*networkingv1.NetworkPolicy
	for i := range policies {
		policy := &policies[i]
		selectsPod := policy.Namespace == pod.Namespace && selectorMatches(&policy.Spec.PodSelector, pod.Labels)
		if selectsPod && slices.Contains(policy.Spec.PolicyTypes, direction) {
			found = append(found, policy)
		}
	}
	return found
}

func portMatches(p networkingv1.NetworkPolicyPort, destination *corev1.Pod, port int32) bool {
	switch {
	case p.Protocol != nil && *p.Protocol != corev1.ProtocolTCP:
		return false
	case p.Port == nil:
		return true
	case p.Port.Type == intstr.String:
		return hasNamedPort(destination, p.Port.StrVal, port)
	case p.EndPort != nil:
		return p.Port.IntVal <= port && port <= *p.EndPort
	default:
		return p.Port.IntVal == port
	}
}

func hasNamedPort(pod *corev1.Pod, name string, number int32) bool {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == name && port.ContainerPort == number {
				return true
			}
		}
	}
	return false
}

func peerMatches(p peer, policyNamespace string, other Endpoint) bool {
	switch {
	case p.IPBlock != nil:
		return blockContains(p.IPBlock, other.Pod.Status.PodIP)
	case other.Pod.Spec.HostNetwork:
		return false
	case p.NamespaceSelector == nil && other.Pod.Namespace != policyNamespace:
		return false
	case p.NamespaceSelector != nil && !selectorMatches(p.NamespaceSelector, other.NamespaceLabels):
		return false
	default:
		return p.PodSelector == nil || selectorMatches(p.PodSelector, other.Pod.Labels)
	}
}

func blockContains(block *networkingv1.IPBlock, ip string) bool {
	address, err := netip.ParseAddr(ip)
	if err != nil {
		return false
	}
	contains := func(cidr string) bool {
		prefix, err := netip.ParsePrefix(cidr)
		return err == nil && prefix.Contains(address)
	}
	return contains(block.CIDR) && !slices.ContainsFunc(block.Except, contains)
}

// DescribePeers says whom the rule admits, with one phrase for each peer.
func (r Rule) DescribePeers() []string {
	if len(r.peers) == 0 {
		return []string{"anyone"}
	}
	var phrases []string
	for _, p := range r.peers {
		phrases = append(phrases, describePeer(p, r.Policy.Namespace))
	}
	return phrases
}

func describePeer(p peer, policyNamespace string) string {
	if block := p.IPBlock; block != nil {
		if len(block.Except) == 0 {
			return "addresses " + block.CIDR
		}
		return "addresses " + block.CIDR + " except " + strings.Join(block.Except, ", ")
	}
	pods := "any pod"
	if p.PodSelector.Size() > 0 {
		pods = "pods with " + metav1.FormatLabelSelector(p.PodSelector)
	}
	return pods + " in " + describeNamespaces(p.NamespaceSelector, policyNamespace)
}

func describeNamespaces(selector *metav1.LabelSelector, policyNamespace string) string {
	if selector == nil {
		return "namespace " + policyNamespace
	}
	name := selector.MatchLabels[corev1.LabelMetadataName]
	switch {
	case selector.Size() == 0:
		return "any namespace"
	case name != "" && len(selector.MatchLabels)+len(selector.MatchExpressions) == 1:
		return "namespace " + name
	default:
		return "namespaces with " + metav1.FormatLabelSelector(selector)
	}
}
