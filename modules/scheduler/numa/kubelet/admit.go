package kubelet

import (
	"slices"
)

// effortLimit bounds one prediction, counted in sets of zones examined.
const effortLimit = 60_000

// Prediction is everything that can come of admitting a pod.
type Prediction struct {
	// Each way of being admitted is one of Placements for Admit, and one of Choices for Judge.
	Placements []Placement
	Choices    [][]Step
	// Refusal is set if the kubelet may reject the pod, even beside those.
	Refusal *Refusal
	// Incomplete says that there were too many cases to follow. Refusal is then set.
	Incomplete bool
	// Effort is the work that this took, for callers that bound their own.
	Effort int
}

// Step is one choice of zones: for a container, or under pod scope for the pod.
type Step struct {
	Zones Mask
	// Request and Free go by resource. Free is the least that Zones had before.
	Request, Free []int64
}

// Admit predicts the kubelet's answer on a machine of which used is taken.
func (m *Machine) Admit(used Usage, d *Demand) Prediction {
	return m.predict(used, d, detail{placements: true})
}

// Judge is Admit for a caller that needs no Placement, and is quicker.
func (m *Machine) Judge(used Usage, d *Demand) Prediction { return m.predict(used, d, detail{}) }

// detail is how much a prediction works out.
type detail struct{ placements, packed bool }

func (m *Machine) predict(used Usage, d *Demand, how detail) Prediction {
	p := m.explore(used, d, how)
	// Reports do not say how cores are packed, so that is relied on only where it decides.
	if p.Refusal == nil || !m.PacksCores || !m.Stepwise(d) || !asks(m.sum(d, func(r role) bool { return r == initial })) {
		return p
	}
	how.packed = true
	packed := m.explore(used, d, how)
	if p.Effort += packed.Effort; packed.Refusal == nil && len(packed.Placements)+len(packed.Choices) > 0 {
		packed.Effort = p.Effort
		return packed
	}
	return p
}

func (m *Machine) explore(used Usage, d *Demand, how detail) (p Prediction) {
	a, reused := d.attempts.Get().(*attempt)
	if !reused {
		a = &attempt{}
	}
	defer d.attempts.Put(a)
	a.branches = branches{trail: a.trail[:0]}
	for more := true; more; more = a.next() {
		if a.begin(m, used, how.packed); a.impossible {
			return p
		}
		refusal := a.admit(d)
		a.effort += 50 + 10*len(m.Zones)*len(d.containers)
		switch p.Effort = a.effort; {
		case a.effort > effortLimit:
			p.Refusal, p.Incomplete = TooManyCases(), true
			return p
		case a.impossible:
		case refusal != nil:
			if p.Refusal == nil {
				p.Refusal = refusal
			}
		case !how.placements:
			p.Choices = append(p.Choices, a.keptSteps())
		default:
			if placement := a.placement(); !slices.ContainsFunc(p.Placements, placement.Equal) {
				p.Placements = append(p.Placements, placement)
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
	p := m.explore(everything.Maybe(), d, detail{placements: true})
	switch all := p.Placements; {
	case p.Incomplete || len(all) == 0:
		extra := m.Anywhere(m.sum(d, func(r role) bool { return r == initial })).Maybe()
		return []Placement{{Used: m.Anywhere(m.Lasting(d)).Plus(HullOf(all).Used.Groups().Maybe()), Held: extra}}
	case len(all) > most:
		return []Placement{HullOf(all)}
	default:
		return all
	}
}

// attempt is one run through the kubelet's admission of one pod.
type attempt struct {
	*Machine
	branches
	spans   scratch[Span]
	amounts scratch[int64]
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

// begin starts the attempt over, and keeps only its branches and its buffers.
func (a *attempt) begin(m *Machine, used Usage, packed bool) {
	a.spans.reset()
	a.amounts.reset()
	a.Machine, a.impossible, a.lastInit, a.packed = m, false, initCPUs{}, packed
	a.packings, a.steps, a.memory = a.packings[:0], a.steps[:0], memoryState{a.memory.groups[:0], a.memory.reusable[:0]}
	a.pool, a.reusable, a.taken = a.scratchUsage(), a.scratchUsage(), a.scratchUsage()
	for r := range m.Resources {
		free := m.spread(a.pool, r)
		for zone, amount := range m.Resources[r].Allocatable {
			free[zone], *free.total() = Exactly(amount), free.total().plus(Exactly(amount))
		}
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
		want := a.layOut(a.amounts.take(len(a.Resources)), c.requests, false)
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
	part := a.amounts.take(len(want))
	for r, amount := range want {
		if a.Resources[r].Kind == Memory {
			part[r] = amount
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
	return Placement{Used: used, Held: a.reusable.clone(), Init: leftover}
}
