package health

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

// AgentReport describes one agent on one node, for people.
type AgentReport struct {
	Name   string    `json:"name"`
	Health State     `json:"health"`
	Since  time.Time `json:"since,omitzero"`
	// Next is what happens next, at At unless that is zero.
	Next string    `json:"next,omitempty"`
	At   time.Time `json:"at,omitzero"`
	// Cause is why the agent does not work.
	Cause string `json:"cause,omitempty"`
}

// Upcoming puts Next and At into words, such as "eviction in 9m".
func (r AgentReport) Upcoming(now time.Time) string {
	switch {
	case r.At.IsZero():
		return r.Next
	case r.At.After(now):
		return r.Next + " in " + duration.HumanDuration(r.At.Sub(now))
	default:
		return r.Next + " is due"
	}
}

// ReportOptions is what a report needs to know besides the decision.
type ReportOptions struct {
	DryRun bool
	// NothingToEvict says that the node has no pod left that is due for eviction.
	NothingToEvict bool
}

// Report describes the decision.
func (a AgentDecision) Report(node *corev1.Node, opts ReportOptions) AgentReport {
	report := AgentReport{Name: a.Agent.Name, Health: a.State, Cause: a.Cause}
	switch a.State {
	case Starting:
		report.Since = node.CreationTimestamp.Time
		report.Next = "grace ends"
		if a.Agent.hasStartupTaint(node) {
			report.Next = "closed until it works; grace ends"
		}
		report.At = report.Since.Add(a.Agent.StartupGrace.Duration)
	case Recovering:
		report.Since = a.Record.ReadySince
		report.Next = "recovery"
		report.At = report.Since.Add(a.Agent.RecoverAfter.Duration)
	case Unhealthy:
		report.Next, report.At = a.nextAction(opts)
		// A dry run stores no record, so the start of the failure is not known.
		if !opts.DryRun {
			report.Since = a.Record.UnhealthySince
		}
	}
	return report
}

// nextAction is for an agent that is Unhealthy.
func (a AgentDecision) nextAction(opts ReportOptions) (what string, at time.Time) {
	evictionAhead := a.leadsToEviction() && (!a.Evict || !opts.NothingToEvict)
	switch {
	case opts.DryRun:
		return "nothing: dry run", time.Time{}
	case a.Limit != nil:
		return "halted: " + a.Limit.Reason, time.Time{}
	case a.TaintBlocksAgent:
		return "nothing: the taint would keep out the agent's own pod", time.Time{}
	case a.Open:
		return "the taint is lifted for DaemonSet " + a.KeptOut, time.Time{}
	case !a.Record.Tainted:
		return "taint", a.taintAt()
	case a.Restart:
		return "restart", a.Record.RestartedAt
	case a.leadsToRepair() && (!evictionAhead || a.repairAt().Before(a.evictAt())):
		return a.nextRepair(), a.repairAt()
	case a.Record.HandedOver && !evictionAhead:
		return "nothing: restarts have not helped, and the node is handed over", time.Time{}
	case a.Evict && opts.NothingToEvict:
		return "nothing: no pod is left to evict", time.Time{}
	case a.leadsToEviction():
		return "eviction", a.evictAt()
	default:
		return "", time.Time{}
	}
}

func (a AgentDecision) nextRepair() string {
	if a.Record.Restarts < a.Agent.Repair.Restarts {
		return "restart"
	}
	return "hand-over"
}
