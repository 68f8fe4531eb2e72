package health

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// HandOverReason marks the Node conditions that are keelson's.
const HandOverReason = "KeelsonRepairFailed"

// chooseRepair is for an agent that is down on a tainted node, with no safety limit in the way.
// Each restart gets the same time to work. After the last one has had that, the node is handed over.
func (d *Decision) chooseRepair(a *AgentDecision, now time.Time) {
	if !a.leadsToRepair() {
		return
	}
	d.wakeAt(a.repairAt(), now)
	switch {
	case now.Before(a.repairAt()):
	case a.Record.Restarts < a.Agent.Repair.Restarts:
		a.Restart = true
		a.Record.Restarts++
		a.Record.RestartedAt = now
		a.Record.Devices = max(a.Record.Devices, a.Devices)
		d.wakeAt(a.repairAt(), now)
	default:
		a.Record.HandedOver = true
	}
}

func (a AgentDecision) leadsToRepair() bool {
	repair := a.Agent.Repair
	if repair == nil || !a.Down() || a.Record.HandedOver || a.TaintBlocksAgent {
		return false
	}
	return a.Record.Restarts < repair.Restarts || repair.Condition != ""
}

func (a AgentDecision) repairAt() time.Time {
	since := latest(a.Record.DownSince, a.Record.RestartedAt)
	return latest(since.Add(a.Agent.Repair.After.Duration), a.Record.CoolUntil)
}

func (r *Record) forgetRepair() {
	r.Restarts = 0
	r.RestartedAt = time.Time{}
	r.Devices = 0
	r.HandedOver = false
}

// RestartDue reports whether any agent's pod is to be restarted now.
func (n NodeDecision) RestartDue() bool {
	return slices.ContainsFunc(n.Agents, func(a AgentDecision) bool { return a.Restart })
}

// WithoutRestarts postpones them, so that they are not counted.
func (n NodeDecision) WithoutRestarts() NodeDecision {
	n.Agents = slices.Clone(n.Agents)
	for i := range n.Agents {
		if agent := &n.Agents[i]; agent.Restart {
			agent.Restart = false
			agent.Record.Restarts = n.Stored[agent.Agent.Name].Restarts
			agent.Record.RestartedAt = n.Stored[agent.Agent.Name].RestartedAt
			agent.Record.Devices = n.Stored[agent.Agent.Name].Devices
		}
	}
	return n
}

// HandOvers returns the agents that ask for each condition to be True on the node.
func (n NodeDecision) HandOvers() map[corev1.NodeConditionType]AgentDecision {
	var asking map[corev1.NodeConditionType]AgentDecision
	for _, a := range n.Agents {
		if !a.Record.HandedOver || a.Agent.Repair == nil || a.Agent.Repair.Condition == "" {
			continue
		}
		if asking == nil {
			asking = map[corev1.NodeConditionType]AgentDecision{}
		}
		asking[a.Agent.Repair.Condition] = a
	}
	return asking
}
