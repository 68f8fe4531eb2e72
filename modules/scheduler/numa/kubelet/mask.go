package kubelet

import (
	"iter"
	"math/bits"
)

// MaxZones is the most zones that a Mask, like the kubelet's own bitmask, can hold.
const MaxZones = 64

// Mask is a set of zones. Bit i stands for Machine.Zones[i].
type Mask uint64

// Width counts the zones in the set.
func (s Mask) Width() int { return bits.OnesCount64(uint64(s)) }

// Has reports whether the zone is in the set.
func (s Mask) Has(zone int) bool { return s&(1<<zone) != 0 }

// Zones yields the zones of the set in ascending order.
func (s Mask) Zones() iter.Seq[int] {
	return func(yield func(int) bool) {
		// Each round clears the lowest bit.
		for rest := s; rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros64(uint64(rest))) {
				return
			}
		}
	}
}

// next is the next larger number that has as many bits set (Gosper's hack).
func (s Mask) next() Mask {
	lowestBit := s & -s
	carried := s + lowestBit
	return carried | (s^carried)>>(2+bits.TrailingZeros64(uint64(s)))
}

// AllZones is the set of every zone.
func (m *Machine) AllZones() Mask { return ^Mask(0) >> (MaxZones - len(m.Zones)) }

// ZoneSets yields every set of width zones, in the order in which the topology manager
// prefers them: ascending as a number, so {1,2} comes before {0,3}.
func (m *Machine) ZoneSets(width int) iter.Seq[Mask] {
	return func(yield func(Mask) bool) {
		if width < 1 || width > len(m.Zones) {
			return
		}
		first := ^Mask(0) >> (MaxZones - width)
		last := first << (len(m.Zones) - width)
		for set := first; ; set = set.next() {
			if !yield(set) || set == last {
				return
			}
		}
	}
}
