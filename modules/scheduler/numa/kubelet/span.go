package kubelet

// Span is an amount that lies from Lo to Hi.
type Span struct{ Lo, Hi int64 }

// Exactly is an amount that is known.
func Exactly(n int64) Span { return Span{n, n} }

func (s Span) plus(t Span) Span   { return Span{s.Lo + t.Lo, s.Hi + t.Hi} }
func (s Span) minus(t Span) Span  { return Span{s.Lo - t.Hi, s.Hi - t.Lo} }
func (s Span) hull(t Span) Span   { return Span{min(s.Lo, t.Lo), max(s.Hi, t.Hi)} }
func (s Span) within(t Span) Span { return Span{max(s.Lo, t.Lo), min(s.Hi, t.Hi)} }
func (s Span) floored() Span      { return Span{max(s.Lo, 0), max(s.Hi, 0)} }
func (s Span) empty() bool        { return s.Lo > s.Hi }

// spread holds one resource's amount in each zone, and last their total, which
// is often known better than its parts.
type spread []Span

func (s spread) total() *Span { return &s[len(s)-1] }

func (s spread) sums(set Mask) (inside, outside Span) {
	for zone, amount := range s[:len(s)-1] {
		if set.Has(zone) {
			inside = inside.plus(amount)
		} else {
			outside = outside.plus(amount)
		}
	}
	return inside, outside
}

// in bounds the amount that a set of zones holds.
func (s spread) in(set Mask) Span {
	inside, outside := s.sums(set)
	return inside.within(s.total().minus(outside))
}

// limit narrows s by the knowledge that set holds an amount within bound. It
// returns false if that cannot be.
func (s spread) limit(set Mask, bound Span) bool {
	inside, outside := s.sums(set)
	known := inside.within(bound).within(s.total().minus(outside))
	*s.total() = s.total().within(known.plus(outside))
	rest := outside.within(s.total().minus(known))
	for zone, amount := range s[:len(s)-1] {
		sum, bounded := outside, rest
		if set.Has(zone) {
			sum, bounded = inside, known
		}
		others := Span{sum.Lo - amount.Lo, sum.Hi - amount.Hi}
		if s[zone] = amount.within(bounded.minus(others)); s[zone].empty() {
			return false
		}
	}
	return !known.empty() && !s.total().empty()
}

// tighten makes the zones and the total agree.
func (s spread) tighten() bool { return s.limit(^Mask(0), *s.total()) }

func (s spread) add(t spread) {
	for i := range s {
		s[i] = s[i].plus(t[i])
	}
}

func (s spread) take(t spread) {
	for i := range s {
		s[i] = s[i].minus(t[i]).floored()
	}
}
