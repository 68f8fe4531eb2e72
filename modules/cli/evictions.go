package cli

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/module"
)

type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// addKubernetesEffects adds what a drain meets whatever the modules: disruption budgets, and pods that nothing replaces.
func addKubernetesEffects(ctx context.Context, cluster module.Cluster, drain *module.Drain) error {
	var list policyv1.PodDisruptionBudgetList
	if err := cluster.List(ctx, &list); err != nil {
		return err
	}
	byNamespace := map[string][]budget{}
	for i := range list.Items {
		stored := &list.Items[i]
		selector, err := metav1.LabelSelectorAsSelector(stored.Spec.Selector)
		if err == nil && !slices.Contains(drain.Guarded, module.NameOf(stored)) {
			byNamespace[stored.Namespace] = append(byNamespace[stored.Namespace], budget{PodDisruptionBudget: stored, selector: selector})
		}
	}
	for _, node := range drain.Nodes {
		addBudgetEffects(drain, node, byNamespace)
		var unowned []string
		for _, pod := range node.PodsToEvict() {
			if metav1.GetControllerOfNoCopy(pod) == nil {
				unowned = append(unowned, module.NameOf(pod))
			}
		}
		if len(unowned) > 0 {
			text := "nothing would replace these pods, which have no controller: " + module.TruncatedList(unowned)
			drain.Add(node.Name, module.Effect{Severity: module.Harms, Text: text, Weight: len(unowned)})
		}
	}
	return nil
}

// addBudgetEffects follows the rules of the API server's eviction handler.
func addBudgetEffects(drain *module.Drain, node module.Node, byNamespace map[string][]budget) {
	var met []*policyv1.PodDisruptionBudget
	guarded := map[*policyv1.PodDisruptionBudget][]string{}
	for _, pod := range node.PodsToEvict() {
		covering := slices.DeleteFunc(slices.Clone(byNamespace[pod.Namespace]), func(b budget) bool {
			return !b.selector.Matches(labels.Set(pod.Labels))
		})
		switch {
		case len(covering) == 0 || pod.Status.Phase == corev1.PodPending:
		case len(covering) > 1:
			drain.Addf(node.Name, module.Blocks, "pod %s cannot be evicted, as both PodDisruptionBudget %s and %s select it",
				module.NameOf(pod), covering[0].Name, covering[1].Name)
		case podutil.IsPodReady(pod) || !covering[0].letsUnreadyPodsGo():
			only := covering[0].PodDisruptionBudget
			if guarded[only] == nil {
				met = append(met, only)
			}
			guarded[only] = append(guarded[only], pod.Name)
		}
	}
	for _, b := range met {
		pods := guarded[b]
		switch allowed := int(b.Status.DisruptionsAllowed); {
		case allowed == 0:
			drain.Addf(node.Name, module.Blocks, "PodDisruptionBudget %s allows no eviction now, with %d pod(s) healthy and %d needed; it guards %s",
				module.NameOf(b), b.Status.CurrentHealthy, b.Status.DesiredHealthy, module.TruncatedList(pods))
		case allowed < len(pods):
			drain.Addf(node.Name, module.Waits, "PodDisruptionBudget %s lets only %d of %d pods go before their replacements are Ready",
				module.NameOf(b), allowed, len(pods))
		}
	}
}

func (b budget) letsUnreadyPodsGo() bool {
	if policy := b.Spec.UnhealthyPodEvictionPolicy; policy != nil && *policy == policyv1.AlwaysAllow {
		return true
	}
	return b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}
