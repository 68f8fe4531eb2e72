package controller

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/health"
)

// nodeNameField is a field selector of the API server's, and an index of the cache.
const nodeNameField = "spec.nodeName"

func nodeNameOf(pod client.Object) []string { return []string{pod.(*corev1.Pod).Spec.NodeName} }

// listAgentObjects reads each agent's pods and DaemonSets. They may be the cache's own, and must not be changed.
func listAgentObjects(ctx context.Context, from client.Reader, agents []*health.Agent) ([]health.AgentObjects, error) {
	var all []health.AgentObjects
	for _, agent := range agents {
		inNamespace := client.InNamespace(agent.Namespace)
		selector := client.MatchingLabelsSelector{Selector: agent.PodSelector()}
		var pods corev1.PodList
		if err := from.List(ctx, &pods, inNamespace, selector, client.UnsafeDisableDeepCopy); err != nil {
			return nil, fmt.Errorf("list the pods of agent %s: %w", agent.Name, err)
		}
		var daemonSets appsv1.DaemonSetList
		if err := from.List(ctx, &daemonSets, inNamespace, client.UnsafeDisableDeepCopy); err != nil {
			return nil, fmt.Errorf("list the DaemonSets of agent %s: %w", agent.Name, err)
		}
		all = append(all, health.AgentObjects{Agent: agent, Pods: pods.Items, DaemonSets: daemonSets.Items})
	}
	return all, nil
}

// Observe finds the status of each agent on each node. If it can read the agents' own
// objects and not those of the rest of the cluster, it returns the statuses along with the error.
func Observe(
	ctx context.Context, from client.Reader, agents []*health.Agent, all []corev1.Node, probes map[types.UID]health.ProbeResult,
) ([]health.NodeStatus, error) {
	objects, err := listAgentObjects(ctx, from, agents)
	if err != nil {
		return nil, err
	}
	statuses := health.Observe(all, objects, probes)
	if !slices.ContainsFunc(statuses, health.NodeStatus.NeedsDaemonSets) {
		return statuses, nil
	}
	var daemonSets appsv1.DaemonSetList
	if err := from.List(ctx, &daemonSets, client.UnsafeDisableDeepCopy); err != nil {
		return statuses, fmt.Errorf("list the DaemonSets: %w", err)
	}
	for _, status := range statuses {
		if !status.NeedsDaemonSets() {
			continue
		}
		pods, err := ListPodsOn(ctx, from, status.Node.Name)
		if err != nil {
			return statuses, err
		}
		status.NoteDaemonSets(daemonSets.Items, pods)
	}
	return statuses, nil
}

// ListPodsOn reads the pods of a node. They may be the cache's own, and must not be changed.
func ListPodsOn(ctx context.Context, from client.Reader, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := from.List(ctx, &list, client.MatchingFields{nodeNameField: node}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("list the pods of node %s: %w", node, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}
