package health

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// minUnhealthyForPercentage keeps a percentage from tripping at the first failures in a small cluster.
const minUnhealthyForPercentage = 3

// Scope is the nodes of one agent in one availability zone. An empty Zone stands for the whole cluster.
type Scope struct{ Agent, Zone string }

// anyAgent is the Agent of a Scope that holds the nodes of all agents. No agent can have this name.
const anyAgent = "*"

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

// TrippedLimit is a safety limit that stops new taints and evictions.
type TrippedLimit struct {
	// Scope is where it stops them.
	Scope  Scope
	Reason string
}

// NodeCount counts the nodes of a Scope. A node that was tainted or emptied long ago still counts.
type NodeCount struct {
	Total int
	// Unhealthy includes the nodes that are Recovering.
	Unhealthy int
	working   int
	// example is the failure on one node that has a pod of the agent. It is nil if there is no such node.
	example *failure
}

type failure struct{ node, cause string }

type nodeCounts map[Scope]NodeCount

// addNode counts a node for each of its agents, and once for all agents together.
func (c nodeCounts) addNode(node NodeDecision) {
	if len(node.Agents) == 0 {
		return
	}
	overall := NodeCount{Total: 1}
	for _, agent := range node.Agents {
		own := NodeCount{Total: 1}
		if agent.Record.unhealthy() {
			own.Unhealthy = 1
			overall.Unhealthy = 1
		}
		if agent.works() {
			own.working = 1
		} else if agent.Problem != NoPod {
			own.example = &failure{node: node.Node.Name, cause: agent.Cause}
		}
		c.add(Scope{Agent: agent.Agent.Name, Zone: zoneOf(node.Node)}, own)
	}
	c.add(Scope{Agent: anyAgent, Zone: zoneOf(node.Node)}, overall)
}

// add adds to the count of a zone, and to that of the whole cluster.
func (c nodeCounts) add(scope Scope, more NodeCount) {
	count := c[scope]
	count.Total += more.Total
	count.Unhealthy += more.Unhealthy
	count.working += more.working
	if count.example == nil {
		count.example = more.example
	}
	c[scope] = count
	if scope.Zone != "" {
		c.add(Scope{Agent: scope.Agent}, more)
	}
}

// trippedLimits returns the limit that holds in each scope where one does.
func (c nodeCounts) trippedLimits(cfg settings.Lifecycle) map[Scope]*TrippedLimit {
	tripped := map[Scope]*TrippedLimit{}
	for scope := range c {
		if scope.Agent == anyAgent {
			continue
		}
		if limit := c.trippedLimit(cfg, scope); limit != nil {
			tripped[scope] = limit
		}
	}
	return tripped
}

// trippedLimit returns nil if keelson may act in the scope. An agent may run on only a few
// nodes, so each limit is applied to the agent's own nodes and also to those of all agents.
func (c nodeCounts) trippedLimit(cfg settings.Lifecycle, scope Scope) *TrippedLimit {
	everywhere := Scope{Agent: scope.Agent}
	if own := c[everywhere]; own.Unhealthy > 0 && own.working == 0 {
		return &TrippedLimit{Scope: everywhere, Reason: own.whyNoneWorks()}
	}
	for _, agent := range []string{scope.Agent, anyAgent} {
		inCluster := c[Scope{Agent: agent}]
		if inCluster.exceeds(cfg.MaxUnhealthy) {
			reason := fmt.Sprintf("%d of %d nodes are unhealthy, more than maxUnhealthy (%s)",
				inCluster.Unhealthy, inCluster.Total, &cfg.MaxUnhealthy)
			return &TrippedLimit{Scope: everywhere, Reason: reason}
		}
		inZone := c[Scope{Agent: agent, Zone: scope.Zone}]
		if scope.Zone != "" && inZone.exceeds(cfg.MaxUnhealthyPerZone) {
			reason := fmt.Sprintf("%d of %d nodes in zone %s are unhealthy, more than maxUnhealthyPerZone (%s)",
				inZone.Unhealthy, inZone.Total, scope.Zone, &cfg.MaxUnhealthyPerZone)
			return &TrippedLimit{Scope: scope, Reason: reason}
		}
	}
	return nil
}

// whyNoneWorks blames the selector only if it matches no pod on any node.
func (c NodeCount) whyNoneWorks() string {
	if c.example == nil {
		return fmt.Sprintf("it works on none of its %d nodes; check its namespace and selector", c.Total)
	}
	return fmt.Sprintf("it works on none of its %d nodes; on %s, %s", c.Total, c.example.node, c.example.cause)
}

func (c NodeCount) exceeds(limit intstr.IntOrString) bool {
	if limit.Type == intstr.String && c.Unhealthy < minUnhealthyForPercentage {
		return false
	}
	most, _ := intstr.GetScaledValueFromIntOrPercent(&limit, c.Total, false) // the configuration is valid
	return c.Unhealthy > most
}
