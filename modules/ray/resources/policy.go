package resources

import (
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// PolicyInput is what a cluster's NetworkPolicies depend on, besides its spec and the settings.
type PolicyInput struct {
	// Policies are all the NetworkPolicies in the cluster's namespace.
	Policies []networkingv1.NetworkPolicy
	// Pods are the cluster's pods.
	Pods []corev1.Pod
	// OperatorNamespaces are the namespaces in which KubeRay's operator was found.
	OperatorNamespaces []string
	// SelectingJobs names the RayJobs that run on the cluster without owning it.
	SelectingJobs []string
	// KeelsonNamespace is where keelson runs.
	KeelsonNamespace string
	// DashboardVerified says that the head has refused an anonymous request.
	DashboardVerified bool
	// Undecodable says that the cluster lacks some field because that could not be decoded.
	Undecodable bool
}

// PortsUnknown reports whether the cluster has lost a port number in decoding. Any rule with a port could then open
// the wrong one: Ray's own dashboard, for example, in place of the proxy that its author has put in front of it.
// So the policies admit only the cluster's own pods, and nothing may be published.
func (in PolicyInput) PortsUnknown(cluster *rayv1.RayCluster) bool {
	return in.Undecodable && profile.LacksPortNumber(cluster)
}

// WantsPolicies reports whether keelson writes NetworkPolicies for the cluster.
func WantsPolicies(cluster *rayv1.RayCluster, cfg *settings.Config) bool {
	return !profile.KubeRayLimitsIngress(cluster) && cfg.LayersIn(cluster.Namespace).Policies != settings.PoliciesNone
}

// Policies returns the NetworkPolicy of the head, and then that of the workers. Both limit only ingress.
func Policies(
	cluster *rayv1.RayCluster, prof profile.Profile, cfg *settings.Config, in PolicyInput,
) []*networkingv1.NetworkPolicy {
	alwaysMinimal := cfg.LayersIn(cluster.Namespace).Policies == settings.PoliciesMinimal
	var policies []*networkingv1.NetworkPolicy
	for _, role := range []rayv1.RayNodeType{rayv1.HeadNode, rayv1.WorkerNode} {
		builder := ruleBuilder{
			cluster: cluster,
			profile: prof,
			cfg:     cfg,
			in:      in,
			ports:   profile.PortsOf(cluster),
			role:    role,
			minimal: alwaysMinimal || len(RestrictingPolicies(cluster, role, in)) > 0,
		}
		policies = append(policies, &networkingv1.NetworkPolicy{
			ObjectMeta: ObjectMeta(cluster, policyName(cluster, role)),
			Spec: networkingv1.NetworkPolicySpec{
				PodSelector: metav1.LabelSelector{MatchLabels: roleLabels(cluster, role)},
				PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
				Ingress:     builder.build(),
			},
		})
	}
	return policies
}

func policyName(cluster *rayv1.RayCluster, role rayv1.RayNodeType) string {
	if role == rayv1.HeadNode {
		return profile.HashedName(cluster.Name + "-head")
	}
	return profile.HashedName(cluster.Name + "-workers")
}

// roleLabels select the cluster's pods of one role.
func roleLabels(cluster *rayv1.RayCluster, role rayv1.RayNodeType) map[string]string {
	return map[string]string{utils.RayClusterLabelKey: cluster.Name, utils.RayNodeTypeLabelKey: string(role)}
}

// RestrictingPolicies names the policies, other than keelson's, that limit ingress to some pod of a role. The pod
// need not exist yet.
func RestrictingPolicies(cluster *rayv1.RayCluster, role rayv1.RayNodeType, in PolicyInput) []string {
	var names []string
	var podLabels []labels.Set
	for i := range in.Policies {
		policy := &in.Policies[i]
		if isKeelsonPolicy(policy, cluster) || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			continue
		}
		// Most namespaces have no such policy, so the labels are worked out only when one is found.
		if podLabels == nil {
			podLabels = possiblePodLabels(cluster, role, in.Pods)
		}
		selects := func(set labels.Set) bool { return selectorMatches(&policy.Spec.PodSelector, set) }
		if slices.ContainsFunc(podLabels, selects) {
			names = append(names, policy.Name)
		}
	}
	slices.Sort(names)
	return names
}

// isKeelsonPolicy is also true for the policy of a deleted cluster of the same name, which the garbage collector is
// about to remove.
func isKeelsonPolicy(policy *networkingv1.NetworkPolicy, cluster *rayv1.RayCluster) bool {
	if policy.Name != policyName(cluster, rayv1.HeadNode) && policy.Name != policyName(cluster, rayv1.WorkerNode) {
		return false
	}
	owner := metav1.GetControllerOf(policy)
	return owner != nil && owner.Name == cluster.Name
}

// possiblePodLabels returns the labels that a role's pods have now, and the labels that KubeRay will give new ones.
func possiblePodLabels(cluster *rayv1.RayCluster, role rayv1.RayNodeType, pods []corev1.Pod) []labels.Set {
	var all []labels.Set
	for i := range pods {
		if profile.RoleOf(&pods[i]) == role {
			all = append(all, pods[i].Labels)
		}
	}
	for g := range profile.Groups(cluster) {
		if g.Role != role {
			continue
		}
		initial := g.PodLabels(cluster)
		all = append(all, initial)
		// KubeRay changes this label as the proxies of a RayService come and go.
		for _, serving := range []string{"true", "false"} {
			all = append(all, labels.Merge(initial, labels.Set{utils.RayClusterServingServiceLabelKey: serving}))
		}
	}
	return all
}

func selectorMatches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}
