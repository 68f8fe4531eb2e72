package ledger

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// maxSubsets bounds the search for the pods behind a report that names none.
const maxSubsets = 2048

// matchByTotals is for a report with no consumers and no fingerprint that matches. It finds the
// sets of pods whose requests add up to the report's totals. usable is false if there are too many to try.
func (n *node) matchByTotals(settled bool) (matches []podSet, usable bool) {
	expected := n.lastUnexplained()
	match := func(pods []*podRecord) bool { return slices.Equal(n.report.unexplained(pods), expected) }

	first := len(n.interpretations) == 0 || n.report == n.firstMatched
	if !first && !settled {
		return n.matchInAnyOrder(match)
	}
	matches = n.matchInAPIOrder(match)
	if !first || len(matches) == 0 {
		return matches, true
	}
	// With no earlier report to compare with, a match may be chance. A pod that has not
	// started may be missing from the report, while something else uses just as much.
	n.firstMatched = n.report
	started := n.podsWhere(func(p *podRecord) bool { return matches[0].Has(p) && (p.admitted() || !n.aligns(p)) })
	if len(started) < len(matches[0]) {
		matches = append(matches, started)
	}
	return matches, true
}

// lastUnexplained is the usage that belonged to no known pod under the last interpretation.
// We expect as much of it in the new report.
func (n *node) lastUnexplained() []int64 {
	m := n.report.Machine
	amounts := make([]int64, len(m.Resources))
	if len(n.interpretations) == 0 {
		return amounts
	}
	last := n.interpretations[0]
	for i, amount := range last.unexplained(last.includes.UnsortedList()) {
		if r := m.ResourceIndex(last.Machine.Resources[i].Name); r >= 0 {
			amounts[r] = amount
		}
	}
	return amounts
}

// matchInAnyOrder is matchInAPIOrder without the assumption that the kubelet keeps the API's
// order. If the kubelet did not, a fingerprint would fail to match, but totals could match the wrong pods.
func (n *node) matchInAnyOrder(match func([]*podRecord) bool) (found []podSet, usable bool) {
	all := slices.SortedFunc(maps.Values(n.pods), func(a, b *podRecord) int {
		return cmp.Or(cmp.Compare(a.boundAt, b.boundAt), cmp.Compare(a.uid, b.uid))
	})
	all = slices.DeleteFunc(all, func(p *podRecord) bool { return p.bindHeld() || !n.aligns(p) })
	certain, groups := groupInterchangeable(all)

	// A subset takes the first few pods of each group.
	subsets := 1
	for _, group := range groups {
		subsets *= len(group) + 1
		if subsets > maxSubsets {
			return nil, false
		}
	}
	for subset := subsets - 1; subset >= 0; subset-- {
		pods := slices.Clone(certain)
		// The subset's number has one digit for each group, which says how many of its pods to take.
		digits := subset
		for _, group := range groups {
			base := len(group) + 1
			pods = append(pods, group[:digits%base]...)
			digits /= base
		}
		if !match(pods) {
			continue
		}
		if set := sets.New(pods...); couldHoldExactly(set, all) {
			found = append(found, set)
		}
	}
	return found, true
}

// groupInterchangeable sets apart the pods that every new report must include. It groups the others so that
// only the number taken from a group matters: pods of one shape together, and each terminating pod alone.
func groupInterchangeable(pods []*podRecord) (certain []*podRecord, groups [][]*podRecord) {
	for _, p := range pods {
		sameShape := slices.IndexFunc(groups, func(group []*podRecord) bool {
			return !group[0].terminating() && group[0].demand.Shape == p.demand.Shape
		})
		switch {
		case !p.terminating() && p.reported:
			certain = append(certain, p)
		case !p.terminating() && sameShape >= 0:
			groups[sameShape] = append(groups[sameShape], p)
		default:
			groups = append(groups, []*podRecord{p})
		}
	}
	for _, group := range groups {
		slices.SortStableFunc(group, func(a, b *podRecord) int {
			return cmp.Compare(a.admissionDeadline(), b.admissionDeadline())
		})
	}
	return certain, groups
}

// couldHoldExactly reports whether there is a moment at which, of all its pods, the node could hold just those in set.
func couldHoldExactly(set podSet, all []*podRecord) bool {
	possibleAt := func(at timestamp) bool {
		for _, p := range all {
			mayBeThere := p.boundAt <= at && at <= p.goneAt
			mustBeThere := (p.reported || p.admissionDeadline() < at) && at < p.terminatingAt
			if (set.Has(p) && !mayBeThere) || (!set.Has(p) && mustBeThere) {
				return false
			}
		}
		return true
	}
	// If there is such a moment, the earliest is at the start, at a bind, or when a pod begins to terminate.
	return possibleAt(0) || slices.ContainsFunc(all, func(p *podRecord) bool {
		return possibleAt(p.boundAt) || (p.terminating() && possibleAt(p.terminatingAt))
	})
}
