package lifecycle

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// HealthAnnotation keeps each agent's clocks on the Node, so that they outlive
// a leader and die with the node.
const HealthAnnotation = "keelson.io/agent-health"

// record is one agent's history on one node. An empty one says that the agent
// of a new node has been Ready, which ends the start-up grace.
type record struct {
	UnhealthySince time.Time `json:"unhealthySince,omitzero"`
	// DownSince starts the eviction clock. A failed probe alone does not set it.
	DownSince  time.Time `json:"downSince,omitzero"`
	ReadySince time.Time `json:"readySince,omitzero"`
	// Tainted is set when the taint falls due, and holds through halts and flaps.
	Tainted bool `json:"tainted,omitempty"`
	// Halted and CoolUntil carry a halt's cool-down to the next leader.
	Halted    bool      `json:"halted,omitempty"`
	CoolUntil time.Time `json:"coolUntil,omitzero"`
}

// records is keyed by agent name.
type records map[string]record

// recordsOf reads a damaged annotation as none, which restarts the clocks.
func recordsOf(node *corev1.Node) records {
	var r records
	if text, ok := node.Annotations[HealthAnnotation]; !ok || json.Unmarshal([]byte(text), &r) != nil {
		return nil
	}
	return r
}

func (r record) unhealthy() bool { return !r.UnhealthySince.IsZero() }

// failing is unhealthy with no sign of recovery.
func (r record) failing() bool { return r.unhealthy() && r.ReadySince.IsZero() }

// UnhealthyAgents names the agents that the node's own record holds to be unhealthy.
func UnhealthyAgents(node *corev1.Node) []string {
	all := recordsOf(node)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return !all[name].unhealthy() })
}
