package module

import (
	"fmt"
)

// Severity says how much an effect of a drain matters.
type Severity string

// These are the severities, from the least to the most.
const (
	// Harmless effects are only good to know.
	Harmless Severity = "note"
	// Waits holds the drain up for a time, and ends by itself.
	Waits Severity = "waits"
	// Harms lets the drain go through, and stops some workload.
	Harms Severity = "harms"
	// Blocks holds the drain up until somebody acts.
	Blocks Severity = "blocks"
)

// Effect is one thing that draining a node would do, or meet.
type Effect struct {
	Severity Severity `json:"severity"`
	Text     string   `json:"text"`
	// Weight compares effects of one severity, as the number of apps does for a wait. It is at least 1.
	Weight int `json:"weight"`
	// LosesData says that data would be lost if the node were removed without the drain.
	LosesData bool `json:"losesData,omitempty"`
}

// Drain is the question of what draining some nodes would do. Each module adds the effects that it knows of.
type Drain struct {
	Nodes []Node
	// OnlyTheseNodes asks for a quick answer, which leaves out what takes a read of the whole cluster.
	OnlyTheseNodes bool
	// Effects is by node name.
	Effects map[string][]Effect
	// Guarded has the budgets, as namespace/name, whose effects a module has described itself.
	Guarded []string
}

// Add adds an effect.
func (d *Drain) Add(node string, effect Effect) {
	if d.Effects == nil {
		d.Effects = map[string][]Effect{}
	}
	effect.Weight = max(1, effect.Weight)
	d.Effects[node] = append(d.Effects[node], effect)
}

// Addf adds an effect of weight 1.
func (d *Drain) Addf(node string, severity Severity, format string, args ...any) {
	d.Add(node, Effect{Severity: severity, Text: fmt.Sprintf(format, args...)})
}
