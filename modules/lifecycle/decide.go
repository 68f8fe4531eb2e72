package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
)

// observation is one node. sightings has an entry for each agent that belongs there.
type observation struct {
	node      *corev1.Node
	stored    records
	sightings map[*agent]sighting
	probe     nodes.Health // zero until the first probe
}

type sighting struct {
	// down says that no pod of the agent is Ready, or that a Node condition is bad.
	down bool
	// shutOut says that our taint would keep the agent's next pod off the node.
	shutOut bool
}

// verdict is what should be true of one node.
type verdict struct {
	observation
	records      records
	taint, evict []*agent
}

type plan struct {
	verdicts []verdict
	census   census
	halts    map[scope]string
	// coolUntil is passed to the next decision, as the records that hold it may go.
	coolUntil time.Time
	wake      time.Time // the next deadline; zero if there is none
}

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

// decide does no I/O. It sees the whole cluster because the brakes do.
func decide(cfg settings.Lifecycle, agents []*agent, observed []observation, last plan, now time.Time) plan {
	p := plan{census: census{}, halts: map[scope]string{}, coolUntil: last.coolUntil}
	for _, o := range observed {
		v, sick := verdict{observation: o, records: records{}}, false
		for a := range o.sightings {
			working := o.works(a)
			r, keep := p.advance(a, o, working, now)
			if keep {
				v.records[a.Name] = r
			}
			p.census.count(a, zoneOf(o.node), r.unhealthy(), working)
			sick = sick || r.unhealthy()
		}
		if len(o.sightings) > 0 {
			p.census.count(nil, zoneOf(o.node), sick, !sick)
		}
		p.verdicts = append(p.verdicts, v)
	}
	for s := range p.census {
		if s.agent == nil {
			continue
		}
		if why := p.census.halt(cfg, s); why != "" {
			p.halts[s] = why
		}
	}
	if p.haltEnded(last) {
		p.coolUntil = now.Add(cfg.CoolDown.Duration)
	}
	for i := range p.verdicts {
		for _, a := range agents {
			p.act(&p.verdicts[i], a, now)
		}
	}
	return p
}

func (o observation) works(a *agent) bool {
	// A new leader has not probed yet, and goes by what the last one found.
	r := o.stored[a.Name]
	probeFails := o.probe == nodes.Unhealthy || o.probe == 0 && r.failing() && r.DownSince.IsZero()
	return !o.sightings[a].down && (!a.ProbeKubelet || !probeFails)
}

// advance moves one agent's clocks on one node.
func (p *plan) advance(a *agent, o observation, working bool, now time.Time) (r record, keep bool) {
	r, known := o.stored[a.Name]
	graceEnds := o.node.CreationTimestamp.Add(a.StartupGrace.Duration)
	if r.CoolUntil.After(p.coolUntil) {
		p.coolUntil = r.CoolUntil
	}
	start := func(clock *time.Time) {
		if clock.IsZero() {
			*clock = now
		}
	}
	switch {
	case !working && !known && !p.reached(graceEnds, now):
		return r, false
	case !working:
		r.ReadySince = time.Time{}
		if start(&r.UnhealthySince); o.sightings[a].down {
			start(&r.DownSince)
		}
		return r, true
	case r.unhealthy():
		// A crash loop is briefly Ready, so recovery has to last.
		if start(&r.ReadySince); !p.reached(r.ReadySince.Add(a.RecoverAfter.Duration), now) {
			return r, true
		}
	}
	return record{}, !p.reached(graceEnds, now)
}

// haltEnded also asks the records, from which a new leader learns of a halt.
func (p *plan) haltEnded(last plan) bool {
	for s := range last.halts {
		if p.halts[s] == "" {
			return true
		}
	}
	for _, v := range p.verdicts {
		for a := range v.sightings {
			if last.halts == nil && v.records[a.Name].Halted && p.haltOf(v, a) == "" {
				return true
			}
		}
	}
	return false
}

func (p *plan) haltOf(v verdict, a *agent) string { return p.halts[scope{a, zoneOf(v.node)}] }

func (p *plan) act(v *verdict, a *agent, now time.Time) {
	r := v.records[a.Name]
	if !r.unhealthy() {
		return
	}
	r.Halted, r.CoolUntil = p.haltOf(*v, a) != "", time.Time{}
	if p.coolUntil.After(now) {
		r.CoolUntil = p.coolUntil
	}
	mayAct := r.failing() && !r.Halted
	r.Tainted = r.Tainted || mayAct && p.reached(r.UnhealthySince.Add(a.TaintAfter.Duration), now)
	v.records[a.Name] = r
	if !r.Tainted || v.sightings[a].shutOut {
		return
	}
	v.taint = append(v.taint, a)
	if mayAct && v.sightings[a].down && a.EvictAfter != nil && p.reached(r.DownSince.Add(a.EvictAfter.Duration), now) && p.reached(p.coolUntil, now) {
		v.evict = append(v.evict, a)
	}
}

// newlyTainted reports whether the verdict adds a taint that the stored records lack.
func (v verdict) newlyTainted() bool {
	for name, r := range v.records {
		if r.Tainted && !v.stored[name].Tainted {
			return true
		}
	}
	return false
}

// postpone takes back what is new in the verdict, but lets its clocks run.
func (v *verdict) postpone() {
	isNew := func(a *agent) bool { return !v.stored[a.Name].Tainted }
	v.taint, v.evict = slices.DeleteFunc(v.taint, isNew), slices.DeleteFunc(v.evict, isNew)
	for name, r := range v.records {
		r.Tainted = r.Tainted && v.stored[name].Tainted
		v.records[name] = r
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
