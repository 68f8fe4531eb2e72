package lifecycle

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// minForShare keeps a percentage from halting a small cluster at its first failures.
const minForShare = 3

// scope is a set of nodes. A nil agent is any agent, and an empty zone is the cluster.
type scope struct {
	agent *agent
	zone  string
}

// census counts nodes. Those that were tainted or emptied long ago still count.
type census map[scope]tally

type tally struct{ nodes, unhealthy, working int }

func (c census) count(a *agent, zone string, unhealthy, working bool) {
	for _, s := range slices.Compact([]scope{{a, ""}, {a, zone}}) {
		t := c[s]
		t.nodes++
		if unhealthy {
			t.unhealthy++
		}
		if working {
			t.working++
		}
		c[s] = t
	}
}

// halt says why nothing new may be done in a scope, or is empty. An agent is
// judged on its own nodes and on all, since it may run on only a few.
func (c census) halt(cfg settings.Lifecycle, s scope) string {
	if own := c[scope{agent: s.agent}]; own.unhealthy > 0 && own.working == 0 {
		return fmt.Sprintf("it works on none of its %d nodes; check its namespace and selector", own.nodes)
	}
	for _, a := range []*agent{s.agent, nil} {
		if t := c[scope{agent: a}]; t.exceeds(cfg.MaxUnhealthy) {
			return fmt.Sprintf("%d of %d nodes are unhealthy, more than maxUnhealthy (%s)", t.unhealthy, t.nodes, &cfg.MaxUnhealthy)
		}
		if t := c[scope{a, s.zone}]; s.zone != "" && t.exceeds(cfg.MaxUnhealthyPerZone) {
			return fmt.Sprintf("%d of %d nodes in zone %s are unhealthy, more than maxUnhealthyPerZone (%s)", t.unhealthy, t.nodes, s.zone, &cfg.MaxUnhealthyPerZone)
		}
	}
	return ""
}

func (t tally) exceeds(limit intstr.IntOrString) bool {
	most, _ := intstr.GetScaledValueFromIntOrPercent(&limit, t.nodes, false) // the configuration is valid
	return t.unhealthy > most && (limit.Type == intstr.Int || t.unhealthy >= minForShare)
}
