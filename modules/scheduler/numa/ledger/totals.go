package ledger

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// maxSubsets bounds the search for the pods behind a report that names none.
const maxSubsets = 2048

// unexplained is, by resource, what the report shows beyond what the pods need.
func unexplained(r *Report, pods []*entry) []int64 {
	m := r.Machine
	rest := make([]int64, len(m.Resources))
	for i := range rest {
		rest[i] = m.In(r.Used, i, m.All()).Hi
	}
	for _, e := range pods {
		if e.demand != nil {
			for i, amount := range m.Lasting(e.demand) {
				rest[i] -= amount
			}
		}
	}
	return rest
}

func overdrawn(rest []int64) bool { return slices.Min(append(rest, 0)) < 0 }

// byTotals finds the sets of pods that leave as much unexplained as the last reading did.
func (n *node) byTotals(settled bool) (found []sets.Set[*entry], complete bool) {
	m := n.report.Machine
	expected := make([]int64, len(m.Resources))
	if len(n.readings) > 0 {
		last := n.readings[0]
		for i, amount := range unexplained(last.Report, last.includes.UnsortedList()) {
			if at := m.Index(last.Machine.Resources[i].Name); at >= 0 {
				expected[at] = amount
			}
		}
	}
	match := func(pods []*entry) bool { return slices.Equal(unexplained(n.report, pods), expected) }
	first := len(n.readings) == 0 || n.report == n.firstReport
	if !first && !settled {
		return n.subsets(match)
	}
	found = n.cuts(match)
	// With no history, the match may be chance: a pod that has not started may be
	// missing from the report, and something else be using that much.
	if first && len(found) > 0 {
		n.firstReport = n.report
		if started := n.selected(func(e *entry) bool { return found[0].Has(e) && (e.admitted != never || !n.aligns(e)) }); len(started) < len(found[0]) {
			found = append(found, started)
		}
	}
	return found, true
}

// guesses reads a report whose totals no set of pods explains. Pods that may be
// missing from it are charged on top, and the last sound readings still count.
func (n *node) guesses(settled bool) []reading {
	guess := func(keep func(*entry) bool) reading {
		pods := slices.SortedFunc(maps.Keys(n.selected(func(e *entry) bool { return e.live() && keep(e) })),
			func(a, b *entry) int { return cmp.Compare(a.arrived, b.arrived) })
		for overdrawn(unexplained(n.report, pods)) {
			pods = pods[:len(pods)-1]
		}
		return reading{Report: n.report, received: n.received, includes: sets.New(pods...), guess: true}
	}
	likely := guess(func(e *entry) bool { return e.reported || e.admitted != never })
	sure := guess(func(e *entry) bool { return e.reported })
	unsure := n.selected(func(e *entry) bool { return n.aligns(e) && e.live() != e.reported })
	if settled || len(unsure) == 0 {
		likely.guess = false
		return []reading{likely}
	}
	kept := slices.DeleteFunc(slices.Clone(n.readings), func(r reading) bool { return r.guess || r.Machine != n.report.Machine })
	return append(kept, sure, likely)
}

// subsets is cuts without the assumption that the kubelet keeps the API's order,
// which totals, unlike a fingerprint, cannot check. It is false if there are too many.
func (n *node) subsets(match func([]*entry) bool) (found []sets.Set[*entry], complete bool) {
	var all, fixed []*entry
	// Of each run, a report holds the first few. Pods of one shape are interchangeable.
	var runs [][]*entry
	for _, e := range slices.SortedFunc(maps.Values(n.entries), func(a, b *entry) int { return cmp.Or(cmp.Compare(a.bound, b.bound), cmp.Compare(a.uid, b.uid)) }) {
		if e.turn != nil || !n.aligns(e) {
			continue
		}
		all = append(all, e)
		twins := slices.IndexFunc(runs, func(run []*entry) bool { return run[0].leaving == never && run[0].demand.Key == e.demand.Key })
		switch {
		case e.leaving == never && e.reported:
			fixed = append(fixed, e)
		case e.leaving == never && twins >= 0:
			runs[twins] = append(runs[twins], e)
		default:
			runs = append(runs, []*entry{e})
		}
	}
	count := 1
	for _, run := range runs {
		slices.SortStableFunc(run, func(a, b *entry) int { return cmp.Compare(a.deadline(), b.deadline()) })
		if count *= len(run) + 1; count > maxSubsets {
			return nil, false
		}
	}
	for choice := count - 1; choice >= 0; choice-- {
		pods, digits := slices.Clone(fixed), choice
		for _, run := range runs {
			pods, digits = append(pods, run[:digits%(len(run)+1)]...), digits/(len(run)+1)
		}
		if match(pods) && coexisted(sets.New(pods...), all) {
			found = append(found, sets.New(pods...))
		}
	}
	return found, true
}

// coexisted reports whether there is a moment at which the node could hold just these pods.
func coexisted(held sets.Set[*entry], all []*entry) bool {
	possible := func(at tick) bool {
		return !slices.ContainsFunc(all, func(e *entry) bool {
			if held.Has(e) {
				return at < e.bound || at > e.gone
			}
			return at < e.leaving && (e.reported || at > e.deadline())
		})
	}
	return possible(0) || slices.ContainsFunc(all, func(e *entry) bool { return possible(e.bound) || e.leaving != never && possible(e.leaving) })
}
