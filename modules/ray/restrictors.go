package ray

import (
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// restrictors names the policies, other than ours, that limit ingress to some pod of a role, now or once it is made.
func restrictors(cluster *rayv1.RayCluster, role rayv1.RayNodeType, in policyInput) []string {
	var names []string
	var candidates []labels.Set
	for i := range in.others {
		policy := &in.others[i]
		if isOurs(policy, cluster) || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			continue
		}
		if candidates == nil {
			candidates = labelsOf(cluster, role, in)
		}
		if slices.ContainsFunc(candidates, func(set labels.Set) bool { return selectorMatches(&policy.Spec.PodSelector, set) }) {
			names = append(names, policy.Name)
		}
	}
	slices.Sort(names)
	return names
}

// isOurs is also true for the policy of an earlier cluster of this name, which is about to be collected.
func isOurs(policy *networkingv1.NetworkPolicy, cluster *rayv1.RayCluster) bool {
	owner := metav1.GetControllerOf(policy)
	ourName := policy.Name == policyName(cluster, rayv1.HeadNode) || policy.Name == policyName(cluster, rayv1.WorkerNode)
	return ourName && owner != nil && owner.Name == cluster.Name
}

func selectorMatches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

// labelsOf returns the labels that a role's pods have, and those that KubeRay will give them.
func labelsOf(cluster *rayv1.RayCluster, role rayv1.RayNodeType, in policyInput) []labels.Set {
	var all []labels.Set
	for _, pod := range in.pods {
		if pod.Labels[utils.RayNodeTypeLabelKey] == string(role) {
			all = append(all, pod.Labels)
		}
	}
	for g := range groups(cluster) {
		if g.role() != role {
			continue
		}
		set := g.podLabels(cluster)
		all = append(all, set)
		// KubeRay sets this one as a RayService's proxies come and go.
		for _, serves := range []string{"true", "false"} {
			all = append(all, labels.Merge(set, labels.Set{utils.RayClusterServingServiceLabelKey: serves}))
		}
	}
	return all
}

// podLabels are the labels that KubeRay gives the group's pods.
func (g group) podLabels(cluster *rayv1.RayCluster) labels.Set {
	name := g.name
	if g.head {
		name = utils.RayNodeHeadGroupLabelValue
	}
	overridable := labels.Set{
		utils.RayIDLabelKey:                     utils.CheckLabel(utils.GenerateIdentifier(cluster.Name, g.role())),
		utils.RayNodeLabelKey:                   "yes",
		utils.KubernetesApplicationNameLabelKey: utils.ApplicationName,
		utils.KubernetesCreatedByLabelKey:       utils.ComponentName,
	}
	fixed := labels.Set{utils.RayClusterLabelKey: cluster.Name, utils.RayNodeTypeLabelKey: string(g.role()), utils.RayNodeGroupLabelKey: name}
	return labels.Merge(labels.Merge(labels.Merge(overridable, g.meta.Labels), g.nodeLabels), fixed)
}
