package controller

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/rollout"
)

// plan is what one pass will do.
type plan struct {
	// servers is nil if there is no StatefulSet to keep or to create.
	servers  *rollout.Servers
	progress rollout.Progress
	target   drain.Target
	drains   drain.List
	// decided is drains, once the plan is complete.
	decided drain.Index
}

// newPlan decides which parts of the spec reach the servers, and which servers have a cause to drain.
func newPlan(o *observation, now time.Time) *plan {
	p := &plan{servers: planServers(o), target: drain.Target{Config: &o.rss.Spec.ShuffleServer}}
	if p.servers != nil {
		p.progress = p.servers.Progress(o.Servers)
		p.target.Replicas = new(p.servers.Replicas)
		p.target.Starting = p.progress.Starting
		p.target.Outdated = map[types.UID]bool{}
		previous := drain.List(o.rss.Status.Drains).ByUID()
		for _, s := range o.Servers {
			p.target.Outdated[s.UID] = p.servers.Outdated(s, previous)
		}
	}
	p.drains = drain.Wanted(&o.State, p.target, o.rss.Status.Drains, now)
	return p
}

func planServers(o *observation) *rollout.Servers {
	managed := o.statefulSet != nil && rollout.Managed(o.statefulSet)
	switch {
	case o.Teardown:
		return nil
	case o.undecodable:
		return rollout.HoldServers(o.statefulSet, o.hasAutoscaler)
	case o.want == nil && !managed:
		// Creation and adoption both need the rendered spec.
		return nil
	default:
		return rollout.PlanServers(o.rss, o.statefulSet, o.want, o.Servers)
	}
}

// complete moves the drains and the rollout as far as Uniffle's answers allow.
func (p *plan) complete(o *observation, mem *memory, now time.Time) {
	drain.Admit(p.drains, &o.State, p.target, now)
	mem.lateJobs = drain.Advance(p.drains, &o.State, p.target.Config, mem.lateJobs)
	p.decided = p.drains.ByUID()
	if p.servers != nil {
		p.servers.Complete(o.Servers, p.drains)
	}
}
