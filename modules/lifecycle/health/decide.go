package health

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// Decision is what should be true of the whole cluster.
type Decision struct {
	Nodes  []NodeDecision
	Counts map[Scope]NodeCount
	// Limits has an entry for each scope in which a safety limit is tripped.
	Limits map[Scope]*TrippedLimit
	// NextDeadline is when to decide again if nothing changes. It is zero if there is no need to.
	NextDeadline time.Time
	// Memory is for the next call of Decide.
	Memory *Memory
}

// NodeDecision is what should be true of one node.
type NodeDecision struct {
	Node   *corev1.Node
	Stored Records
	Agents []AgentDecision
}

// AgentDecision is what one agent's state asks of one node.
type AgentDecision struct {
	AgentStatus
	State State
	// Record is to be stored on the Node if hasRecord is set.
	Record    Record
	hasRecord bool
	// Limit is the safety limit that holds on an unhealthy or recovering node, if one does.
	Limit *TrippedLimit
	// Taint says that the handler's taints belong on the node, and Evict that its pods are due for eviction.
	Taint, Evict bool
	// Restart says that the agent's pod is to be restarted now. Record counts that restart already.
	Restart bool
	// Open says that the taint is lifted for a moment, for the DaemonSets in KeptOut.
	Open bool
}

// Memory is what one decision passes to the next. A new leader starts with none, and goes by the records.
type Memory struct {
	limits map[Scope]*TrippedLimit
	// coolUntil is kept here as well, since the records that hold it go when their nodes recover.
	coolUntil time.Time
	upSince   map[agentOnNode]time.Time
}

type agentOnNode struct {
	agent string
	node  types.UID
}

// Decide needs every node, because the safety limits count them. previous is nil the first time.
func Decide(cfg settings.Lifecycle, statuses []NodeStatus, previous *Memory, now time.Time) Decision {
	d := Decision{Memory: &Memory{upSince: map[agentOnNode]time.Time{}}}
	counts := nodeCounts{}
	for _, status := range statuses {
		node := d.advanceNode(status, previous, now)
		counts.addNode(node)
		d.Nodes = append(d.Nodes, node)
	}
	d.Counts = counts
	d.Limits = counts.trippedLimits(cfg)
	d.Memory.limits = d.Limits
	d.Memory.coolUntil = d.endOfCoolDown(cfg, previous, now)
	for _, node := range d.Nodes {
		for i := range node.Agents {
			d.chooseActions(&node.Agents[i], node.Node, now)
		}
	}
	return d
}

// advanceNode moves each of a node's agents to its next state.
func (d *Decision) advanceNode(status NodeStatus, previous *Memory, now time.Time) NodeDecision {
	node := NodeDecision{Node: status.Node, Stored: status.Stored}
	for _, agent := range status.Agents {
		key := agentOnNode{agent: agent.Agent.Name, node: status.Node.UID}
		var past history
		if stored, found := status.Stored[agent.Agent.Name]; found {
			past.record = &stored
		}
		if previous != nil {
			past.upSince = previous.upSince[key]
		}
		next := advance(past, agent, status.Node.CreationTimestamp.Time, now)
		d.wakeAt(next.deadline, now)
		if !next.upSince.IsZero() {
			d.Memory.upSince[key] = next.upSince
		}
		decision := AgentDecision{AgentStatus: agent, State: next.state}
		if next.record != nil {
			decision.Record = *next.record
			decision.hasRecord = true
		}
		node.Agents = append(node.Agents, decision)
	}
	return node
}

// endOfCoolDown returns the time before which nothing is evicted. It is usually zero or past.
func (d *Decision) endOfCoolDown(cfg settings.Lifecycle, previous *Memory, now time.Time) time.Time {
	if d.aLimitHasCleared(previous) {
		return now.Add(cfg.CoolDown.Duration)
	}
	var end time.Time
	if previous != nil {
		end = previous.coolUntil
	}
	for _, node := range d.Nodes {
		for _, agent := range node.Agents {
			end = latest(end, node.Stored[agent.Agent.Name].CoolUntil)
		}
	}
	return end
}

func (d *Decision) aLimitHasCleared(previous *Memory) bool {
	if previous != nil {
		for scope := range previous.limits {
			if d.Limits[scope] == nil {
				return true
			}
		}
		return false
	}
	// A new leader learns from the records that a limit was tripped.
	for _, node := range d.Nodes {
		for _, agent := range node.Agents {
			if agent.Record.Halted && d.limitOn(node.Node, agent.Agent) == nil {
				return true
			}
		}
	}
	return false
}

func (d *Decision) limitOn(node *corev1.Node, agent *Agent) *TrippedLimit {
	return d.Limits[Scope{Agent: agent.Name, Zone: zoneOf(node)}]
}

// chooseActions decides on the taint and on eviction, now that the safety limits are known.
func (d *Decision) chooseActions(a *AgentDecision, node *corev1.Node, now time.Time) {
	if !a.Record.unhealthy() {
		return
	}
	a.Limit = d.limitOn(node, a.Agent)
	a.Record.Halted = a.Limit != nil
	a.Record.CoolUntil = time.Time{}
	if now.Before(d.Memory.coolUntil) {
		a.Record.CoolUntil = d.Memory.coolUntil
	}

	mayAct := a.State == Unhealthy && a.Limit == nil
	if mayAct && !a.Record.Tainted {
		d.wakeAt(a.taintAt(), now)
		a.Record.Tainted = !now.Before(a.taintAt())
	}
	a.Open = d.chooseOpening(a, now)
	a.Taint = a.Record.Tainted && !a.TaintBlocksAgent && !a.Open
	if mayAct && a.Record.Tainted {
		d.chooseRepair(a, now)
	}
	if mayAct && a.Taint && a.leadsToEviction() {
		d.wakeAt(a.evictAt(), now)
		a.Evict = !now.Before(a.evictAt())
	}
}

func (d *Decision) wakeAt(deadline, now time.Time) {
	if deadline.After(now) {
		d.NextDeadline = earliest(d.NextDeadline, deadline)
	}
}

func (a AgentDecision) taintAt() time.Time {
	return a.Record.UnhealthySince.Add(a.Agent.TaintAfter.Duration)
}

func (a AgentDecision) leadsToEviction() bool { return a.Down() && a.Agent.EvictAfter != nil }

// evictAt is when eviction starts: after evictAfter, and after any cool-down.
func (a AgentDecision) evictAt() time.Time {
	return latest(a.Record.DownSince.Add(a.Agent.EvictAfter.Duration), a.Record.CoolUntil)
}

// Records returns what belongs in the node's annotation.
func (n NodeDecision) Records() Records {
	records := Records{}
	for _, agent := range n.Agents {
		if agent.hasRecord {
			records[agent.Agent.Name] = agent.Record
		}
	}
	return records
}

// Tainted reports whether any agent wants its taints on the node.
func (n NodeDecision) Tainted() bool {
	return slices.ContainsFunc(n.Agents, func(a AgentDecision) bool { return a.Taint })
}

// EvictionDue reports whether any agent's pods are due for eviction.
func (n NodeDecision) EvictionDue() bool {
	return slices.ContainsFunc(n.Agents, func(a AgentDecision) bool { return a.Evict })
}

// HasNewTaint reports whether a taint has fallen due that the stored records lack.
func (n NodeDecision) HasNewTaint() bool {
	return slices.ContainsFunc(n.Agents, n.isNewTaint)
}

func (n NodeDecision) isNewTaint(a AgentDecision) bool {
	return a.Record.Tainted && !n.Stored[a.Agent.Name].Tainted
}

// WithoutNewTaints postpones the new taints and the evictions and repairs that would follow them. The timers run on.
func (n NodeDecision) WithoutNewTaints() NodeDecision {
	n.Agents = slices.Clone(n.Agents)
	for i := range n.Agents {
		agent := &n.Agents[i]
		if n.isNewTaint(*agent) {
			agent.Record.Tainted = false
			agent.Taint = false
			agent.Evict = false
			agent.Record.HandedOver = false
		}
	}
	return n.WithoutRestarts()
}
