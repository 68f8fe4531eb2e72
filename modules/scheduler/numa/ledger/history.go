package ledger

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// history is the order in which pods came to a node and left it, as the API showed it.
//
// Matching a report assumes that the kubelet keeps both orders. It usually does, and if it has not, the
// fingerprint only fails to match. The replay, on which safety rests, makes no such assumption.
//
// The kubelet admits a pod after the API shows the bind, and frees it before the API shows it gone.
// So arrivals and departures can be out of step by any amount, and what the node held at one moment is
//
//	the first i arrivals, less the first j departures
//
// for some i and j. Such a pair is possible if there is a moment by which all of those
// events can have happened, and at which none of the later ones must have happened.
type history struct {
	arrivals []*podRecord
	// departures has those arrivals that are terminating or gone.
	departures []*podRecord
}

func (n *node) history() history {
	var h history
	h.arrivals = make([]*podRecord, 0, len(n.pods))
	for _, p := range n.pods {
		// A pod that went without a start time was most likely rejected.
		if !p.bindHeld() && (p.live() || p.admitted()) {
			h.arrivals = append(h.arrivals, p)
		}
	}
	slices.SortFunc(h.arrivals, func(a, b *podRecord) int {
		return cmp.Or(
			cmp.Compare(a.seenBoundAt, b.seenBoundAt),
			cmp.Compare(a.boundAt, b.boundAt),
			cmp.Compare(a.admittedAt, b.admittedAt),
			cmp.Compare(a.uid, b.uid),
		)
	})
	h.departures = slices.DeleteFunc(slices.Clone(h.arrivals), func(p *podRecord) bool { return !p.terminating() })
	slices.SortFunc(h.departures, func(a, b *podRecord) int {
		return cmp.Or(cmp.Compare(a.goneAt, b.goneAt), cmp.Compare(a.terminatingAt, b.terminatingAt))
	})
	return h
}

// fewestArrivals is the least i that a new report can have. Reports do not go
// back in time, so it has seen every arrival that an earlier one included.
func (h history) fewestArrivals() int {
	for i, p := range slices.Backward(h.arrivals) {
		if p.reported {
			return i + 1
		}
	}
	return 0
}

// windowOf is when the kubelet can have admitted the first i arrivals and no others.
func (h history) windowOf(i int) window {
	w := window{opens: 0, closes: never}
	for _, admitted := range h.arrivals[:i] {
		w.opens = max(w.opens, admitted.boundAt)
	}
	for _, waiting := range h.arrivals[i:] {
		w.closes = min(w.closes, waiting.admissionDeadline())
	}
	return w
}

// podsAfterArrivals yields the node's pods for one i and each possible j, in ascending order of j.
// The slice is valid only until the next one is yielded.
func (h history) podsAfterArrivals(i int) iter.Seq[[]*podRecord] {
	return func(yield func([]*podRecord) bool) {
		// The node can have held exactly pods only within w.
		pods := slices.Clone(h.arrivals[:i])
		w := h.windowOf(i)
		for _, next := range h.departures {
			if w.empty() {
				return
			}
			mayNotHaveLeft := w.opens <= next.goneAt
			if mayNotHaveLeft && !yield(pods) {
				return
			}
			pods = slices.DeleteFunc(pods, func(p *podRecord) bool { return p == next })
			w.opens = max(w.opens, next.terminatingAt)
		}
		if !w.empty() {
			yield(pods)
		}
	}
}

// matchInAPIOrder returns the sets of pods that the node can have held at one moment and that match,
// latest first. Of the sets that differ only in pods that the node does not align, it keeps the latest.
func (n *node) matchInAPIOrder(match func([]*podRecord) bool) (found []podSet) {
	h := n.history()
	fewest := h.fewestArrivals()
	var alignedParts []podSet
	for i := len(h.arrivals); i >= fewest; i-- {
		var matches [][]*podRecord
		for pods := range h.podsAfterArrivals(i) {
			if match(pods) {
				matches = append(matches, slices.Clone(pods))
			}
		}
		for _, pods := range slices.Backward(matches) {
			aligned := n.alignedPart(pods)
			if !slices.ContainsFunc(alignedParts, aligned.Equal) {
				alignedParts = append(alignedParts, aligned)
				found = append(found, sets.New(pods...))
			}
		}
	}
	return found
}

func (n *node) alignedPart(pods []*podRecord) podSet {
	aligned := make(podSet, len(pods))
	for _, p := range pods {
		if n.aligns(p) {
			aligned.Insert(p)
		}
	}
	return aligned
}
