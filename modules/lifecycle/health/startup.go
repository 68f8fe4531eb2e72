package health

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// hasStartupTaint reports whether the agent is one of those that the node is closed for.
func (a *Agent) hasStartupTaint(node *corev1.Node) bool {
	return a.StartupTaint != "" && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == a.StartupTaint })
}

// StartupTaintsToLift returns the keys of the node's start-up taints for which every agent works.
// A taint that no agent of this node names stays, as the node may not have all of its labels yet.
func (n NodeDecision) StartupTaintsToLift() (keys []string) {
	for _, a := range n.Agents {
		if !a.Agent.hasStartupTaint(n.Node) || slices.Contains(keys, a.Agent.StartupTaint) {
			continue
		}
		keepsClosed := func(other AgentDecision) bool {
			return other.Agent.StartupTaint == a.Agent.StartupTaint && !other.works()
		}
		if !slices.ContainsFunc(n.Agents, keepsClosed) {
			keys = append(keys, a.Agent.StartupTaint)
		}
	}
	return keys
}
