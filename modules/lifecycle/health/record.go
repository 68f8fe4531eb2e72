package health

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/nodes"
)

// Annotation keeps the Records on the Node, so that they outlive a leader and go with the node.
const Annotation = nodes.AgentHealthAnnotation

// Record is one agent's history on one node. An empty one says that the agent
// of a new node has been Ready, which ends the start-up grace.
type Record struct {
	// UnhealthySince is when the failure began. taintAfter counts from it.
	UnhealthySince time.Time `json:"unhealthySince,omitzero"`
	// DownSince is when the agent went down. evictAfter counts from it. A failed probe alone does not set it.
	DownSince time.Time `json:"downSince,omitzero"`
	// ReadySince is when an unhealthy agent began to work again. recoverAfter counts from it.
	ReadySince time.Time `json:"readySince,omitzero"`
	// Tainted is set when the taint falls due. It stays set until the agent has recovered.
	Tainted bool `json:"tainted,omitempty"`
	// Halted says that a safety limit is tripped, and CoolUntil when the cool-down after one ends.
	// They are stored so that a new leader observes the cool-down too.
	Halted    bool      `json:"halted,omitempty"`
	CoolUntil time.Time `json:"coolUntil,omitzero"`
	// Restarts counts the restarts of the agent's pod in this failure. Each is stored before it is made.
	Restarts    int       `json:"restarts,omitempty"`
	RestartedAt time.Time `json:"restartedAt,omitzero"`
	// Devices is how many devices the node had before them.
	Devices int64 `json:"devices,omitempty"`
	// HandedOver says that they have not helped.
	HandedOver bool `json:"handedOver,omitempty"`
	// OpenedFor names the DaemonSets that our taint keeps out, and OpenedAt is when it was last lifted for them.
	OpenedFor string    `json:"openedFor,omitempty"`
	OpenedAt  time.Time `json:"openedAt,omitzero"`
}

// unhealthy is true from the start of a failure until the agent has recovered.
func (r Record) unhealthy() bool { return !r.UnhealthySince.IsZero() }

// onlyProbeFails is true if the agent is not recovering from a failure in which it was never down.
func (r Record) onlyProbeFails() bool {
	return r.unhealthy() && r.ReadySince.IsZero() && r.DownSince.IsZero()
}

// Records is keyed by agent name.
type Records map[string]Record

// ReadRecords reads a damaged annotation as no records, which starts every timer again.
func ReadRecords(node *corev1.Node) Records {
	text, found := node.Annotations[Annotation]
	if !found {
		return nil
	}
	var records Records
	if err := json.Unmarshal([]byte(text), &records); err != nil {
		return nil
	}
	return records
}

// WriteRecords sets the node's annotation, or removes it if there are no records.
func WriteRecords(node *corev1.Node, records Records) {
	if len(records) == 0 {
		delete(node.Annotations, Annotation)
		return
	}
	text, _ := json.Marshal(records) // times and flags always encode
	if node.Annotations == nil {
		node.Annotations = map[string]string{}
	}
	node.Annotations[Annotation] = string(text)
}

// UnhealthyAgents names the agents that the node's own records hold to be unhealthy.
func UnhealthyAgents(node *corev1.Node) []string {
	records := ReadRecords(node)
	names := slices.Sorted(maps.Keys(records))
	return slices.DeleteFunc(names, func(name string) bool { return !records[name].unhealthy() })
}
