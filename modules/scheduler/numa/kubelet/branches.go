package kubelet

import (
	"math"
)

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

// claim says that a set of zones holds an amount within bound.
type claim struct {
	of    spread
	set   Mask
	bound Span
}

const unbounded = math.MaxInt64 / 4

func atLeast(of spread, set Mask, n int64) claim { return claim{of, set, Span{n, unbounded}} }

func none(of spread, set Mask) claim { return claim{of, set, Span{0, 0}} }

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
