package kubelet

// Interval is an amount that is known only to lie from Lo to Hi, both included.
type Interval struct{ Lo, Hi int64 }

func exactly(n int64) Interval { return Interval{Lo: n, Hi: n} }

func upTo(n int64) Interval { return Interval{Lo: 0, Hi: n} }

func (a Interval) plus(b Interval) Interval { return Interval{Lo: a.Lo + b.Lo, Hi: a.Hi + b.Hi} }

func (a Interval) minus(b Interval) Interval { return Interval{Lo: a.Lo - b.Hi, Hi: a.Hi - b.Lo} }

// or is the smallest interval that covers both a and b.
func (a Interval) or(b Interval) Interval { return Interval{Lo: min(a.Lo, b.Lo), Hi: max(a.Hi, b.Hi)} }

func (a Interval) intersect(b Interval) Interval {
	return Interval{Lo: max(a.Lo, b.Lo), Hi: min(a.Hi, b.Hi)}
}

func (a Interval) nonNegative() Interval { return Interval{Lo: max(a.Lo, 0), Hi: max(a.Hi, 0)} }

func (a Interval) empty() bool { return a.Lo > a.Hi }

// zoneAmounts holds one resource's amount in each zone, and then one more element for their
// total. The total is often known better than its parts: 4 CPUs in either of two zones is 0 to 4
// in each zone, but exactly 4 in total.
//
// A zoneAmounts is usually a part of a Usage, so the methods that change it change that Usage.
type zoneAmounts []Interval

func (z zoneAmounts) zones() []Interval { return z[:len(z)-1] }

func (z zoneAmounts) total() Interval { return z[len(z)-1] }

func (z zoneAmounts) setTotal(total Interval) { z[len(z)-1] = total }

// sums adds up the zones inside the set, and those outside it.
func (z zoneAmounts) sums(set Mask) (inside, outside Interval) {
	for zone, amount := range z.zones() {
		if set.Has(zone) {
			inside = inside.plus(amount)
		} else {
			outside = outside.plus(amount)
		}
	}
	return inside, outside
}

// in is the amount in a set of zones.
func (z zoneAmounts) in(set Mask) Interval {
	inside, outside := z.sums(set)
	return inside.intersect(z.total().minus(outside))
}

// occupied has the zones that may have any.
func (z zoneAmounts) occupied() (set Mask) {
	for zone, amount := range z.zones() {
		if amount.Hi > 0 {
			set |= 1 << zone
		}
	}
	return set
}

// narrow changes z by the knowledge that the amount in the set lies within known.
// It returns false if that contradicts z, which is then of no further use.
func (z zoneAmounts) narrow(set Mask, known Interval) (consistent bool) {
	inside, outside := z.sums(set)
	newInside := inside.intersect(known).intersect(z.total().minus(outside))
	z.setTotal(z.total().intersect(newInside.plus(outside)))
	newOutside := outside.intersect(z.total().minus(newInside))
	// Each zone holds what its side holds, less what the other zones of that side hold.
	for zone, amount := range z.zones() {
		side, newSide := outside, newOutside
		if set.Has(zone) {
			side, newSide = inside, newInside
		}
		others := Interval{Lo: side.Lo - amount.Lo, Hi: side.Hi - amount.Hi}
		z[zone] = amount.intersect(newSide.minus(others))
		if z[zone].empty() {
			return false
		}
	}
	return !newInside.empty() && !z.total().empty()
}

// tighten narrows the zones and the total until they agree. It returns false if they cannot.
func (z zoneAmounts) tighten() (consistent bool) { return z.narrow(^Mask(0), z.total()) }

func (z zoneAmounts) add(other zoneAmounts) {
	for i := range z {
		z[i] = z[i].plus(other[i])
	}
}

func (z zoneAmounts) subtract(other zoneAmounts) {
	for i := range z {
		z[i] = z[i].minus(other[i]).nonNegative()
	}
}

// onlyZone is the set to use with a zoneAmounts that stands for a single number. Such
// a zoneAmounts has one zone, and the same interval as its total.
const onlyZone Mask = 1
