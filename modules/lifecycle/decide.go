package lifecycle

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/config"
)

// minForShare keeps the share from halting a small cluster at its first failures.
const minForShare = 3

// observation is one node. ready has an entry for each agent that belongs there.
type observation struct {
	node  *corev1.Node
	ready map[*agent]bool
}

// verdict is what should be true of one node.
type verdict struct {
	node         *corev1.Node
	records      records
	taint, evict []*agent
}

// census counts one agent's nodes.
type census struct {
	nodes, unhealthy int
	halt             string // why nothing new may be done, if so
}

type plan struct {
	verdicts []verdict
	census   map[*agent]census
	// coolUntil is passed to the next decision, as the records that hold it may go.
	coolUntil time.Time
	wake      time.Time // the next deadline; zero if there is none
}

// decide does no I/O. It sees the whole cluster because the brakes do.
func decide(cfg config.Lifecycle, agents []*agent, observed []observation, last plan, now time.Time) plan {
	p := plan{census: map[*agent]census{}, coolUntil: last.coolUntil}
	var all census
	for _, o := range observed {
		v := verdict{node: o.node, records: records{}}
		stored, sick := recordsOf(o.node), false
		for a, ready := range o.ready {
			r, keep := p.advance(a, stored, ready, o.node.CreationTimestamp.Time, now)
			if keep {
				v.records[a.Name] = r
			}
			c := p.census[a]
			c.count(r.unhealthy())
			p.census[a], sick = c, sick || r.unhealthy()
		}
		if len(o.ready) > 0 {
			all.count(sick)
		}
		p.verdicts = append(p.verdicts, v)
	}
	for _, a := range agents {
		c := p.census[a]
		c.halt = halt(c, all, cfg.MaxUnhealthyShare)
		p.census[a] = c
		if p.haltEnded(a, last) {
			p.coolUntil = now.Add(cfg.CoolDown.Duration)
		}
	}
	for i := range p.verdicts {
		for _, a := range agents {
			p.act(&p.verdicts[i], a, now)
		}
	}
	return p
}

func (c *census) count(unhealthy bool) {
	c.nodes++
	if unhealthy {
		c.unhealthy++
	}
}

// advance moves one agent's clocks on one node.
func (p *plan) advance(a *agent, stored records, ready bool, born, now time.Time) (r record, keep bool) {
	r, known := stored[a.Name]
	graceEnds := born.Add(a.StartupGrace.Duration)
	if r.CoolUntil.After(p.coolUntil) {
		p.coolUntil = r.CoolUntil
	}
	switch {
	case !ready && !known && !p.reached(graceEnds, now):
		return r, false
	case !ready:
		r.ReadySince = time.Time{}
		if !r.unhealthy() {
			r.UnhealthySince = now
		}
		return r, true
	case r.unhealthy():
		// A crash loop is briefly Ready, so recovery has to last.
		if r.ReadySince.IsZero() {
			r.ReadySince = now
		}
		if !p.reached(r.ReadySince.Add(a.RecoverAfter.Duration), now) {
			return r, true
		}
	}
	return record{}, !p.reached(graceEnds, now)
}

func halt(own, all census, share float64) string {
	if own.nodes > 0 && own.unhealthy == own.nodes {
		return fmt.Sprintf("the agent is down on all %d of its nodes; check its namespace and selector", own.nodes)
	}
	for _, c := range []census{own, all} {
		if c.unhealthy >= minForShare && float64(c.unhealthy)/float64(c.nodes) > share {
			return fmt.Sprintf("%d of %d nodes are unhealthy, more than maxUnhealthyShare (%g)", c.unhealthy, c.nodes, share)
		}
	}
	return ""
}

func (p *plan) haltEnded(a *agent, last plan) bool {
	if p.census[a].halt != "" {
		return false
	}
	if before, seen := last.census[a]; seen {
		return before.halt != ""
	}
	// A new leader learns of the halt from the records.
	for _, v := range p.verdicts {
		if v.records[a.Name].Halted {
			return true
		}
	}
	return false
}

func (p *plan) act(v *verdict, a *agent, now time.Time) {
	r := v.records[a.Name]
	if !r.unhealthy() {
		return
	}
	r.Halted, r.CoolUntil = p.census[a].halt != "", time.Time{}
	if p.coolUntil.After(now) {
		r.CoolUntil = p.coolUntil
	}
	mayAct := r.failing() && !r.Halted
	r.Tainted = r.Tainted || mayAct && p.reached(r.UnhealthySince.Add(a.TaintAfter.Duration), now)
	v.records[a.Name] = r
	if !r.Tainted {
		return
	}
	v.taint = append(v.taint, a)
	if mayAct && a.EvictAfter != nil && p.reached(r.UnhealthySince.Add(a.EvictAfter.Duration), now) && p.reached(p.coolUntil, now) {
		v.evict = append(v.evict, a)
	}
}

// reached reports whether a deadline has passed. If not, it sets the alarm for it.
func (p *plan) reached(deadline, now time.Time) bool {
	if !deadline.After(now) {
		return true
	}
	if p.wake.IsZero() || deadline.Before(p.wake) {
		p.wake = deadline
	}
	return false
}
