package kubelet

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// Usage is how much of a machine is taken, by one pod or by all of them.
// The zero value is no usage. Its exported methods never change it.
type Usage struct {
	// amounts holds one zoneAmounts for each resource, end to end. It may be nil.
	amounts []Interval
	// groups is sorted by set.
	groups []memoryGroup
	// pairedCPUs counts, for each zone, the free CPUs that have a free sibling. It is nil if that
	// is not known. Any other usage could change it, so the result of combining two never has it.
	pairedCPUs []int64
}

// memoryGroup counts the containers whose memory spans the same set of several zones.
// While there is one, the memory manager gives those zones to no other set.
//
// A group of unknownZones is different. It counts pods that may be in a group whose zones we do not know.
type memoryGroup struct {
	set   Mask
	count Interval
}

// unknownZones is a set of one zone, which no real group is.
const unknownZones Mask = 1

// NewUsage builds a usage that is known exactly.
func (m *Machine) NewUsage(amount func(resource, zone int) int64) Usage {
	u := m.emptyUsage()
	for r := range m.Resources {
		amounts := m.amountsOf(u, r)
		for zone := range m.Zones {
			amounts[zone] = exactly(amount(r, zone))
			amounts.setTotal(amounts.total().plus(amounts[zone]))
		}
	}
	return u
}

// AnyUsage covers all amounts, from an empty machine to a full one.
func (m *Machine) AnyUsage() Usage {
	full := m.NewUsage(func(r, zone int) int64 { return m.Resources[r].Allocatable[zone] })
	return full.OrNothing()
}

// InUnknownZones builds a usage of which only each resource's total is known.
func (m *Machine) InUnknownZones(totals []int64) Usage {
	u := m.emptyUsage()
	for r, total := range totals {
		amounts := m.amountsOf(u, r)
		for zone, allocatable := range m.Resources[r].Allocatable {
			amounts[zone] = upTo(min(total, allocatable))
		}
		amounts.setTotal(exactly(total))
	}
	return u
}

func (m *Machine) usageSize() int { return len(m.Resources) * (len(m.Zones) + 1) }

func (m *Machine) emptyUsage() Usage { return Usage{amounts: make([]Interval, m.usageSize())} }

// amountsOf returns one resource's part of u. It is not a copy.
func (m *Machine) amountsOf(u Usage, resource int) zoneAmounts {
	size := len(m.Zones) + 1
	if u.amounts == nil {
		return make(zoneAmounts, size)
	}
	return u.amounts[resource*size : (resource+1)*size]
}

// AmountIn is how much of a resource u has in a set of zones.
func (m *Machine) AmountIn(u Usage, resource int, set Mask) Interval {
	return m.amountsOf(u, resource).in(set)
}

// HasMemory reports whether u may have any memory or hugepages.
func (m *Machine) HasMemory(u Usage) bool { return m.memoryOf(u) > 0 }

// zonesWithMemory has the zones in which u may have memory or hugepages.
func (m *Machine) zonesWithMemory(u Usage) (set Mask) {
	for r, resource := range m.Resources {
		if resource.Kind == Memory {
			set |= m.amountsOf(u, r).occupied()
		}
	}
	return set
}

// GroupShift covers how freeing u can move other pods' memory between zones, without changing any sum. The
// memory manager does not note how a group's memory is split, and frees it from the group's first zone on.
func (m *Machine) GroupShift(u Usage) (shift Usage) {
	for _, group := range u.groups {
		if group.set == unknownZones || group.count.Hi <= 0 {
			continue
		}
		part := m.emptyUsage()
		for r, resource := range m.Resources {
			if resource.Kind != Memory {
				continue
			}
			most := m.AmountIn(u, r, group.set).Hi
			for zone := range group.set.Zones() {
				m.amountsOf(part, r)[zone] = Interval{Lo: -most, Hi: most}
			}
		}
		shift = shift.Or(part)
	}
	return shift
}

// memoryOf is the most bytes of memory and hugepages that u has.
func (m *Machine) memoryOf(u Usage) (bytes int64) {
	for r, resource := range m.Resources {
		if resource.Kind == Memory {
			bytes += max(0, m.AmountIn(u, r, m.AllZones()).Hi)
		}
	}
	return bytes
}

// WithMemoryGroup adds one container whose memory spans a set of several zones.
func (u Usage) WithMemoryGroup(set Mask) Usage {
	return u.Plus(Usage{groups: []memoryGroup{{set: set, count: exactly(1)}}})
}

// WithPairedCPUs is u with the knowledge of how many of each zone's free CPUs have a free sibling.
func (u Usage) WithPairedCPUs(perZone []int64) Usage {
	u.pairedCPUs = perZone
	return u
}

// MemoryGroups is u with its memory groups, and without its amounts.
func (u Usage) MemoryGroups() Usage { return Usage{groups: u.groups} }

// Plus is u with v added.
func (u Usage) Plus(v Usage) Usage { return combine(u, v, Interval.plus) }

// Minus is u with v taken away.
func (u Usage) Minus(v Usage) Usage { return combine(u, v, Interval.minus) }

// Or is the narrowest usage that covers both u and v.
func (u Usage) Or(v Usage) Usage { return combine(u, v, Interval.or) }

// OrNothing covers both u and no usage. It stands for a pod that may or may not be there.
func (u Usage) OrNothing() Usage { return u.Or(Usage{}) }

// IsZero reports whether u is certainly nothing.
func (u Usage) IsZero() bool {
	return len(u.groups) == 0 && !slices.ContainsFunc(u.amounts, func(a Interval) bool { return a != Interval{} })
}

// Possible is false if some amount is certainly below zero.
func (u Usage) Possible() bool {
	return !slices.ContainsFunc(u.amounts, func(a Interval) bool { return a.Hi < 0 })
}

// Overlaps reports whether u and v could be the same amounts.
func (u Usage) Overlaps(v Usage) bool { return u.Minus(v).Possible() && v.Minus(u).Possible() }

// AppendKey appends bytes that are the same for equal usages of one machine, for use as a map key.
func (u Usage) AppendKey(key []byte) []byte {
	// A zero ends each of the lists, so no element may start with one.
	for i, amount := range u.amounts {
		if amount != (Interval{}) {
			key = appendInterval(key, uint64(i+1), amount)
		}
	}
	key = append(key, 0)
	for _, group := range u.groups {
		key = appendInterval(key, uint64(group.set), group.count)
	}
	key = append(key, 0)
	for _, paired := range u.pairedCPUs {
		key = binary.AppendUvarint(key, uint64(paired+1))
	}
	return append(key, 0)
}

func appendInterval(key []byte, label uint64, amount Interval) []byte {
	key = binary.AppendUvarint(key, label)
	key = binary.AppendVarint(key, amount.Lo)
	return binary.AppendVarint(key, amount.Hi)
}

func (u Usage) clone() Usage {
	return Usage{amounts: slices.Clone(u.amounts), groups: slices.Clone(u.groups)}
}

func (u Usage) equal(v Usage) bool {
	return slices.Equal(u.amounts, v.amounts) && slices.Equal(u.groups, v.groups)
}

// combine applies op to each amount, and to the count of each memory group.
func combine(u, v Usage, op func(a, b Interval) Interval) Usage {
	var out Usage
	if size := max(len(u.amounts), len(v.amounts)); size > 0 {
		out.amounts = make([]Interval, size)
	}
	for i := range out.amounts {
		var a, b Interval
		if u.amounts != nil {
			a = u.amounts[i]
		}
		if v.amounts != nil {
			b = v.amounts[i]
		}
		out.amounts[i] = op(a, b)
	}
	for _, group := range slices.Concat(u.groups, v.groups) {
		if count := op(u.groupCount(group.set), v.groupCount(group.set)); count != (Interval{}) {
			out.groups = append(out.groups, memoryGroup{set: group.set, count: count})
		}
	}
	slices.SortFunc(out.groups, func(a, b memoryGroup) int { return cmp.Compare(a.set, b.set) })
	out.groups = slices.Compact(out.groups)
	return out
}

func (u Usage) groupCount(set Mask) Interval {
	for _, group := range u.groups {
		if group.set == set {
			return group.count
		}
	}
	return Interval{}
}
