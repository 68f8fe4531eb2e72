package kubelet

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// Usage is how much of a machine is taken, by one pod or by all. The zero value
// is nothing. Methods return a new value.
type Usage struct {
	// amounts holds one spread for each resource.
	amounts []Span
	groups  []group
}

// group counts the memory assignments that span the same several zones. While it
// has one, those zones serve no other set.
type group struct {
	set   Mask
	count Span
}

// NewUsage builds a usage that is known exactly.
func (m *Machine) NewUsage(amount func(resource, zone int) int64) Usage {
	u := m.noUsage()
	for r := range m.Resources {
		s := m.spread(u, r)
		for zone := range m.Zones {
			s[zone] = Exactly(amount(r, zone))
			*s.total() = s.total().plus(s[zone])
		}
	}
	return u
}

// Anywhere is the usage of the given totals, in zones unknown.
func (m *Machine) Anywhere(totals []int64) Usage {
	u := m.noUsage()
	for r, total := range totals {
		s := m.spread(u, r)
		for zone, most := range m.Resources[r].Allocatable {
			s[zone] = Span{0, min(total, most)}
		}
		*s.total() = Exactly(total)
	}
	return u
}

func (m *Machine) noUsage() Usage {
	return Usage{amounts: make([]Span, len(m.Resources)*(len(m.Zones)+1))}
}

func (m *Machine) spread(u Usage, resource int) spread {
	size := len(m.Zones) + 1
	if u.amounts == nil {
		return make(spread, size)
	}
	return u.amounts[resource*size : (resource+1)*size]
}

// In bounds how much of a resource u takes in a set of zones.
func (m *Machine) In(u Usage, resource int, set Mask) Span { return m.spread(u, resource).in(set) }

// WithGroup adds a memory assignment over several zones.
func (u Usage) WithGroup(set Mask) Usage { return u.Plus(Usage{groups: []group{{set, Exactly(1)}}}) }

func (u Usage) clone() Usage { return Usage{slices.Clone(u.amounts), slices.Clone(u.groups)} }

// Groups is u without its amounts.
func (u Usage) Groups() Usage { return Usage{groups: u.groups} }

// Plus is u once v has come.
func (u Usage) Plus(v Usage) Usage { return combine(u, v, Span.plus) }

// Minus is u once v has gone.
func (u Usage) Minus(v Usage) Usage { return combine(u, v, Span.minus) }

// Hull covers both u and v.
func (u Usage) Hull(v Usage) Usage { return combine(u, v, Span.hull) }

// Maybe covers both u and nothing.
func (u Usage) Maybe() Usage { return u.Hull(Usage{}) }

// IsZero reports whether u is certainly nothing.
func (u Usage) IsZero() bool {
	return len(u.groups) == 0 && !slices.ContainsFunc(u.amounts, func(s Span) bool { return s != Span{} })
}

// Possible is false if some amount is certainly below zero.
func (u Usage) Possible() bool {
	return !slices.ContainsFunc(u.amounts, func(s Span) bool { return s.Hi < 0 })
}

// Overlaps reports whether u and v could be the same amounts.
func (u Usage) Overlaps(v Usage) bool { return u.Minus(v).Possible() && v.Minus(u).Possible() }

// AppendKey appends bytes that are the same for equal usages of one machine.
func (u Usage) AppendKey(key []byte) []byte {
	for i, s := range u.amounts {
		if s != (Span{}) {
			key = binary.AppendVarint(binary.AppendVarint(binary.AppendUvarint(key, uint64(i+1)), s.Lo), s.Hi)
		}
	}
	key = append(key, 0)
	for _, g := range u.groups {
		key = binary.AppendVarint(binary.AppendVarint(binary.AppendUvarint(key, uint64(g.set)), g.count.Lo), g.count.Hi)
	}
	return append(key, 0)
}

func combine(u, v Usage, op func(a, b Span) Span) Usage {
	var out Usage
	if size := max(len(u.amounts), len(v.amounts)); size > 0 {
		out.amounts = make([]Span, size)
	}
	for i := range out.amounts {
		var a, b Span
		if u.amounts != nil {
			a = u.amounts[i]
		}
		if v.amounts != nil {
			b = v.amounts[i]
		}
		out.amounts[i] = op(a, b)
	}
	for _, g := range slices.Concat(u.groups, v.groups) {
		if count := op(u.count(g.set), v.count(g.set)); count != (Span{}) {
			out.groups = append(out.groups, group{g.set, count})
		}
	}
	slices.SortFunc(out.groups, func(a, b group) int { return cmp.Compare(a.set, b.set) })
	out.groups = slices.Compact(out.groups)
	return out
}

func (u Usage) count(set Mask) Span {
	if i := slices.IndexFunc(u.groups, func(g group) bool { return g.set == set }); i >= 0 {
		return u.groups[i].count
	}
	return Span{}
}

// Placement is what the kubelet sets aside for one pod.
type Placement struct {
	// Used belongs to app containers and sidecars. It is all that reports show.
	Used Usage
	// Held is the CPUs and devices that init containers keep until the pod ends.
	Held Usage
	// Init is the memory that init containers keep until the app starts.
	Init Usage
}

// Equal compares placements that one machine predicted.
func (p Placement) Equal(q Placement) bool {
	return p.Used.equal(q.Used) && p.Held.equal(q.Held) && p.Init.equal(q.Init)
}

func (u Usage) equal(v Usage) bool {
	return slices.Equal(u.amounts, v.amounts) && slices.Equal(u.groups, v.groups)
}

// HullOf covers all of the placements.
func HullOf(placements []Placement) (hull Placement) {
	for i, p := range placements {
		if i > 0 {
			p = Placement{hull.Used.Hull(p.Used), hull.Held.Hull(p.Held), hull.Init.Hull(p.Init)}
		}
		hull = p
	}
	return hull
}
