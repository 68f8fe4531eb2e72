package kubelet

import (
	"math"
	"slices"
)

// effortLimit bounds one prediction, counted in sets of zones examined.
const effortLimit = 60_000

// Prediction is everything that can come of admitting a pod.
type Prediction struct {
	Outcomes []Outcome
	// Refusal is set if the kubelet may reject the pod, even beside Outcomes.
	Refusal *Refusal
	// Incomplete says that there were too many cases to follow. Refusal is then set.
	Incomplete bool
	// Effort is the work that this took, for callers that bound their own.
	Effort int
}

// Outcome is one way of being admitted.
type Outcome struct {
	Placement
	Steps []Step
}

// Step is one choice of zones: for a container, or under pod scope for the pod.
type Step struct {
	Zones Mask
	// Request and Free go by resource. Free is the least that Zones had before.
	Request, Free []int64
}

// Admit predicts the kubelet's answer on a machine of which used is taken.
func (m *Machine) Admit(used Usage, d *Demand) Prediction {
	p := m.explore(used, d, false)
	// Reports do not say how cores are packed, so that is relied on only where it decides.
	if p.Refusal == nil || !m.PacksCores || !m.Stepwise(d) || !asks(m.sum(d, func(r role) bool { return r == initial })) {
		return p
	}
	packed := m.explore(used, d, true)
	if p.Effort += packed.Effort; packed.Refusal == nil && len(packed.Outcomes) > 0 {
		return Prediction{Outcomes: packed.Outcomes, Effort: p.Effort}
	}
	return p
}

func (m *Machine) explore(used Usage, d *Demand, packed bool) (p Prediction) {
	var b branches
	for more := true; more; more = b.next() {
		a := newAttempt(m, used, &b)
		a.packed = packed
		if a.impossible {
			return p
		}
		refusal := a.admit(d)
		b.effort += 50 + 10*len(m.Zones)*len(d.containers)
		switch p.Effort = b.effort; {
		case b.effort > effortLimit:
			p.Refusal, p.Incomplete = TooManyCases(), true
			return p
		case a.impossible:
		case refusal != nil:
			if p.Refusal == nil {
				p.Refusal = refusal
			}
		default:
			if placement := a.placement(); !slices.ContainsFunc(p.Outcomes, func(o Outcome) bool { return o.Equal(placement) }) {
				p.Outcomes = append(p.Outcomes, Outcome{placement, a.steps})
			}
		}
	}
	return p
}

// Footprints lists the placements that the pod could have, whatever else the
// machine held when it came.
func (m *Machine) Footprints(d *Demand) []Placement {
	const most = 64
	everything := m.NewUsage(func(r, zone int) int64 { return m.Resources[r].Allocatable[zone] })
	p := m.explore(everything.Maybe(), d, false)
	var all []Placement
	for _, o := range p.Outcomes {
		all = append(all, o.Placement)
	}
	switch {
	case p.Incomplete || len(all) == 0:
		extra := m.Anywhere(m.sum(d, func(r role) bool { return r == initial })).Maybe()
		return []Placement{{Used: m.Anywhere(m.Lasting(d)).Plus(HullOf(all).Used.Groups().Maybe()), Held: extra}}
	case len(all) > most:
		return []Placement{HullOf(all)}
	default:
		return all
	}
}

// branches walks every combination of open decisions, by running an attempt
// again with a different trail of answers.
type branches struct {
	trail  []bool
	at     int
	effort int
}

func (b *branches) choose() bool {
	if b.at == len(b.trail) {
		b.trail = append(b.trail, true)
	}
	b.at++
	return b.trail[b.at-1]
}

func (b *branches) next() bool {
	for b.at = 0; len(b.trail) > 0; b.trail = b.trail[:len(b.trail)-1] {
		if last := &b.trail[len(b.trail)-1]; *last {
			*last = false
			return true
		}
	}
	return false
}

// attempt is one run through the kubelet's admission of one pod.
type attempt struct {
	*Machine
	*branches
	// impossible is set when the answers chosen contradict each other.
	impossible bool

	// pool is what the next container may take. For CPUs and devices that
	// includes reusable, which is what earlier init containers were given.
	pool, reusable, taken Usage
	lastInit              initCPUs
	packed                bool
	packings              []packing
	memory                memoryState
	steps                 []Step
}

func newAttempt(m *Machine, used Usage, b *branches) *attempt {
	a := &attempt{Machine: m, branches: b, reusable: m.noUsage(), taken: m.noUsage()}
	a.pool = m.NewUsage(func(r, zone int) int64 { return m.Resources[r].Allocatable[zone] })
	for r := range m.Resources {
		free := m.spread(a.pool, r)
		for i, amount := range m.spread(used, r) {
			free[i] = free[i].minus(amount).within(Span{0, free[i].Hi})
		}
		a.impossible = a.impossible || !free.tighten()
	}
	for _, g := range used.groups {
		if count := g.count.floored(); count.Hi > 0 {
			a.memory.groups = append(a.memory.groups, liveGroup{g.set, spread{count, count}})
		}
	}
	return a
}

func (a *attempt) admit(d *Demand) *Refusal {
	if a.binds(d) {
		return a.bind(d)
	}
	var h hint
	if a.PodScope {
		var ok bool
		if h, ok = a.hint(a.peak(d)); !ok {
			return a.misaligned(WholePod, a.peak(d))
		}
	}
	for i, c := range d.containers {
		want := a.vector(c.requests, false)
		if !asks(want) {
			continue
		}
		if !a.PodScope {
			var ok bool
			if h, ok = a.hint(want); !ok {
				return a.misaligned(i, want)
			}
		}
		if refusal := a.allocate(i, c.role == initial, want, h); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (a *attempt) allocate(container int, isInit bool, want []int64, h hint) *Refusal {
	for r, amount := range want {
		kind := a.Resources[r].Kind
		if amount == 0 || kind == Memory {
			continue
		}
		if kind == CPU && !a.fullCoresAllow(r, amount) {
			return a.partialCores(container, r, amount)
		}
		if !a.holds(atLeast(a.spread(a.pool, r), a.All(), amount)) {
			return a.misaligned(container, want)
		}
		a.grant(r, amount, h.set, isInit)
	}
	if memory := a.memoryOf(want); asks(memory) && !a.grantMemory(memory, h, isInit) {
		return a.misaligned(container, memory)
	}
	return nil
}

func (a *attempt) memoryOf(want []int64) []int64 {
	part := slices.Clone(want)
	for r := range part {
		if a.Resources[r].Kind != Memory {
			part[r] = 0
		}
	}
	return part
}

func (a *attempt) placement() Placement {
	leftover := a.leftoverMemory()
	used := a.taken.Minus(Usage{amounts: leftover.amounts})
	for i, amount := range used.amounts {
		used.amounts[i] = amount.floored()
	}
	return Placement{Used: used, Held: a.reusable, Init: leftover}
}

// claim says that a set of zones holds an amount within bound.
type claim struct {
	of    spread
	set   Mask
	bound Span
}

const unbounded = math.MaxInt64 / 4

func atLeast(of spread, set Mask, n int64) claim { return claim{of, set, Span{n, unbounded}} }
func none(of spread, set Mask) claim             { return claim{of, set, Span{0, 0}} }

// holds decides whether all of the claims are true, branching if that is open.
func (a *attempt) holds(claims ...claim) bool {
	if a.effort++; a.effort > effortLimit || a.impossible {
		return false
	}
	open := make([]claim, 0, 8)
	for _, c := range claims {
		amount := c.of.in(c.set)
		if both := amount.within(c.bound); both.empty() {
			return false
		} else if both != amount {
			open = append(open, c)
		}
	}
	if len(open) == 0 {
		return true
	}
	answer := a.choose()
	switch {
	case answer:
	case len(open) > 1:
		return false // any of them may be the false one, so nothing is learnt
	case open[0].bound.Lo > 0:
		open[0].bound = Span{0, open[0].bound.Lo - 1}
	default:
		open[0].bound = Span{1, unbounded}
	}
	for _, c := range open {
		a.impossible = a.impossible || !c.of.limit(c.set, c.bound)
	}
	return answer
}
