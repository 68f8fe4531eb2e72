package ray

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// endpoint is one end of a connection, as NetworkPolicies see it.
type endpoint struct {
	pod             *corev1.Pod
	namespaceLabels labels.Set
}

// policyRule is a rule of either direction.
type policyRule struct {
	policy *networkingv1.NetworkPolicy
	peers  []peer
	ports  []networkingv1.NetworkPolicyPort
}

// rulesFor names the policies that isolate a pod in one direction, and returns those of their rules that cover a TCP port of destination.
func rulesFor(all []networkingv1.NetworkPolicy, direction networkingv1.PolicyType, pod, destination *corev1.Pod, port int32) (isolating []string, rules []policyRule) {
	// Network plugins apply no policy to a pod on the host's network.
	if pod.Spec.HostNetwork {
		return nil, nil
	}
	for i := range all {
		policy := &all[i]
		if policy.Namespace != pod.Namespace || !slices.Contains(policy.Spec.PolicyTypes, direction) || !selectorMatches(&policy.Spec.PodSelector, pod.Labels) {
			continue
		}
		isolating = append(isolating, policy.Name)
		if direction == networkingv1.PolicyTypeIngress {
			for _, rule := range policy.Spec.Ingress {
				rules = append(rules, policyRule{policy, rule.From, rule.Ports})
			}
		} else {
			for _, rule := range policy.Spec.Egress {
				rules = append(rules, policyRule{policy, rule.To, rule.Ports})
			}
		}
	}
	return isolating, slices.DeleteFunc(rules, func(rule policyRule) bool { return !rule.covers(destination, port) })
}

func (r policyRule) covers(destination *corev1.Pod, port int32) bool {
	return len(r.ports) == 0 || slices.ContainsFunc(r.ports, func(p networkingv1.NetworkPolicyPort) bool {
		switch {
		case p.Protocol != nil && *p.Protocol != corev1.ProtocolTCP:
			return false
		case p.Port == nil:
			return true
		case p.Port.Type == intstr.String:
			return slices.ContainsFunc(destination.Spec.Containers, func(c corev1.Container) bool {
				return slices.ContainsFunc(c.Ports, func(named corev1.ContainerPort) bool {
					return named.Name == p.Port.StrVal && named.ContainerPort == port
				})
			})
		case p.EndPort != nil:
			return p.Port.IntVal <= port && port <= *p.EndPort
		default:
			return p.Port.IntVal == port
		}
	})
}

// admits reports whether the rule's peers include the other end.
func (r policyRule) admits(other endpoint) bool {
	return len(r.peers) == 0 || slices.ContainsFunc(r.peers, func(p peer) bool {
		switch {
		case p.IPBlock != nil:
			within := func(cidr string) bool {
				prefix, prefixErr := netip.ParsePrefix(cidr)
				address, err := netip.ParseAddr(other.pod.Status.PodIP)
				return prefixErr == nil && err == nil && prefix.Contains(address)
			}
			return within(p.IPBlock.CIDR) && !slices.ContainsFunc(p.IPBlock.Except, within)
		case other.pod.Spec.HostNetwork:
			return false
		case p.NamespaceSelector == nil && other.pod.Namespace != r.policy.Namespace:
			return false
		case p.NamespaceSelector != nil && !selectorMatches(p.NamespaceSelector, other.namespaceLabels):
			return false
		default:
			return p.PodSelector == nil || selectorMatches(p.PodSelector, other.pod.Labels)
		}
	})
}

// describePeers says whom the rule admits, one phrase for each peer.
func (r policyRule) describePeers() []string {
	if len(r.peers) == 0 {
		return []string{"anyone"}
	}
	var phrases []string
	for _, p := range r.peers {
		phrases = append(phrases, describePeer(p, r.policy.Namespace))
	}
	return phrases
}

func describePeer(p peer, namespace string) string {
	if p.IPBlock != nil {
		return strings.TrimSuffix(fmt.Sprintf("addresses %s except %s", p.IPBlock.CIDR, strings.Join(p.IPBlock.Except, ", ")), " except ")
	}
	pods, where := "any pod", "namespace "+namespace
	if p.PodSelector.Size() > 0 {
		pods = "pods with " + metav1.FormatLabelSelector(p.PodSelector)
	}
	if selector := p.NamespaceSelector; selector != nil {
		name := selector.MatchLabels[corev1.LabelMetadataName]
		switch {
		case selector.Size() == 0:
			where = "any namespace"
		case name != "" && len(selector.MatchLabels)+len(selector.MatchExpressions) == 1:
			where = "namespace " + name
		default:
			where = "namespaces with " + metav1.FormatLabelSelector(selector)
		}
	}
	return pods + " in " + where
}
