package nodes

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The lifecycle module writes these on a Node, and other modules read them.
const (
	// AgentHealthAnnotation holds a record for each agent, as JSON.
	AgentHealthAnnotation = "keelson.io/agent-health"
	// AgentTaintKey is the key of the taint for an agent that has failed.
	AgentTaintKey = "keelson.io/agent-unhealthy"
	// NoDrain as that taint's value says that shuffle servers can go on working on the node.
	NoDrain = "no-drain"
)

// HasUnhealthyAgent does not decode the records, as the scheduler asks it of every node for every pod.
func HasUnhealthyAgent(node *corev1.Node) bool {
	return strings.Contains(node.Annotations[AgentHealthAnnotation], `"unhealthySince"`)
}

// AgentAsksForDrain reports whether an agent has failed without which the node's shuffle servers should leave.
func AgentAsksForDrain(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == AgentTaintKey && taint.Value != NoDrain
	})
}

// ReclaimedTasksEffect is how older releases of Katalyst wrote NoSchedule for reclaimed_cores. Their CRD has no qosLevel.
const ReclaimedTasksEffect corev1.TaintEffect = "NoScheduleForReclaimedTasks"
