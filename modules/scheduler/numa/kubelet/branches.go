package kubelet

import "math"

// branches is a depth-first search over the decisions that the intervals leave open. It saves
// no state at a decision. The attempt is run again from the start, with other answers.
type branches struct {
	// answers has the answer to each open decision of this run, in order.
	answers []bool
	// asked counts the answers that this run has used.
	asked int
}

// answer repeats the answers of the last run for as long as there are any, and then says yes.
func (b *branches) answer() bool {
	if b.asked == len(b.answers) {
		b.answers = append(b.answers, true)
	}
	b.asked++
	return b.answers[b.asked-1]
}

// nextRun turns the last yes into a no, and forgets the answers after it.
// It returns false once every combination has been run.
func (b *branches) nextRun() bool {
	b.asked = 0
	for len(b.answers) > 0 {
		last := len(b.answers) - 1
		if b.answers[last] {
			b.answers[last] = false
			return true
		}
		b.answers = b.answers[:last]
	}
	return false
}

// condition says that the amount in a set of zones lies within an interval.
// Build one with atLeast or nothingIn, as negate knows only these two.
type condition struct {
	amounts zoneAmounts
	set     Mask
	within  Interval
}

// unlimited is more than any amount, and can still be added to without overflow.
const unlimited = math.MaxInt64 / 4

func atLeast(amounts zoneAmounts, set Mask, n int64) condition {
	return condition{amounts: amounts, set: set, within: Interval{Lo: n, Hi: unlimited}}
}

func nothingIn(amounts zoneAmounts, set Mask) condition {
	return condition{amounts: amounts, set: set, within: exactly(0)}
}

func (c *condition) negate() {
	if c.within.Lo > 0 {
		c.within = upTo(c.within.Lo - 1)
	} else {
		c.within = Interval{Lo: 1, Hi: unlimited}
	}
}

// decide answers whether all of the conditions are true. It is more than a test. If the intervals
// allow both answers, the search branches here: this run gets one answer, and a later run the other.
// The amounts in the conditions are then narrowed to agree with the answer.
//
// For example, a zone has 2 to 6 CPUs free, and the condition is "at least 4". The first run
// gets true and goes on with 4 to 6. The second gets false and goes on with less than 4.
//
// Once the attempt is abandoned, the answer is always false.
func (a *attempt) decide(conditions ...condition) bool {
	a.effort++
	if a.abandoned() {
		return false
	}
	open := make([]condition, 0, 8)
	for _, c := range conditions {
		amount := c.amounts.in(c.set)
		allowed := amount.intersect(c.within)
		if allowed.empty() {
			return false
		}
		if allowed != amount {
			open = append(open, c)
		}
	}
	if len(open) == 0 {
		return true
	}

	answer := a.branches.answer()
	if !answer {
		if len(open) > 1 {
			// Any one of them may be the false one, so nothing can be narrowed.
			return false
		}
		open[0].negate()
	}
	for _, c := range open {
		a.narrow(c.amounts, c.set, c.within)
	}
	return answer
}

// narrow is zoneAmounts.narrow, and marks the run as impossible on a contradiction.
func (a *attempt) narrow(amounts zoneAmounts, set Mask, known Interval) {
	if !a.impossible {
		a.impossible = !amounts.narrow(set, known)
	}
}

// tighten is zoneAmounts.tighten, and marks the run as impossible on a contradiction.
func (a *attempt) tighten(amounts zoneAmounts) {
	if !a.impossible {
		a.impossible = !amounts.tighten()
	}
}

// abandoned reports whether the result of this run will not be used, so that loops can stop early.
func (a *attempt) abandoned() bool { return a.impossible || a.effort > effortLimit }
