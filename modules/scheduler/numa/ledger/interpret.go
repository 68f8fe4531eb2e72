package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// settleTime is how long a node must be quiet before a report that cannot be
	// matched to its pods is taken to be current.
	settleTime = 2 * time.Minute
	// retentionTime is how long a pod that is gone can still explain a new report.
	retentionTime = 5 * time.Minute
	// maxInterpretations bounds the work on a report that could mean many things.
	maxInterpretations = 8
)

// interpretation is one answer to the question of which pods a report includes.
// A node may have several. A pod must then fit under all of them.
type interpretation struct {
	*Report
	receivedAt timestamp
	includes   podSet
	// fallback marks a guess about a report that may lag behind the pods. The next report discards it.
	fallback bool
}

// settled says that the node has been quiet for so long that its report must have caught up.
func (n *node) settled(now timestamp) bool { return now.since(n.lastChangeAt) > settleTime }

// interpret works out which pods the latest report includes. Until that succeeds, the
// interpretations of an earlier report stay in use, with more history to replay on top of them.
func (n *node) interpret(now timestamp) {
	// News of a pod has the report interpreted again when it is next needed, so even a method that only asks can get here.
	defer ExitOnPanic()
	settled := n.settled(now)
	matches, usable := n.matchReport(settled, now)
	if !usable {
		return
	}
	// On a quiet node where no pod awaits admission, the latest match is the right one.
	if settled && len(matches) > 1 && !n.anyPod(func(p *podRecord) bool { return p.awaitsAdmission() && n.aligns(p) }) {
		matches = matches[:1]
	}
	if len(matches) > maxInterpretations {
		return
	}

	var all []interpretation
	for _, pods := range matches {
		all = append(all, interpretation{Report: n.report, receivedAt: n.receivedAt, includes: pods})
	}
	if len(all) == 0 {
		all = n.fallbackInterpretations(settled)
	}
	// A report without consumers does not say which zones each pod is in, and only an exact one shows memory groups. A
	// replay from the old report does, and stores that in the pods' records, so run one while it is possible.
	replayKnowsMore := n.report.Consumers == nil || (n.report.Machine.LetsPodsJoinMemoryGroups() && !n.report.exact())
	if n.interpreted() && n.interpretations[0].Report != n.report && replayKnowsMore {
		n.forecast()
	}
	n.interpretations = all
	n.cachedForecast = nil
	n.mayReinterpret = len(all) > 1 || n.report.Consumers != nil
	n.prune(now)
}

// matchReport finds the sets of pods that the report may be of, latest first, by the best
// evidence that it has. If usable is false, the report should be passed over for now.
func (n *node) matchReport(settled bool, now timestamp) (matches []podSet, usable bool) {
	if n.report.Consumers != nil {
		return n.matchByConsumers(), true
	}
	if n.report.Fingerprint == "" {
		return n.matchByTotals(settled)
	}
	matches = n.matchInAPIOrder(n.matchesFingerprint)
	if len(matches) > 0 {
		n.unmatchedSince = 0
		return matches, true
	}
	if n.unmatchedSince == 0 {
		n.unmatchedSince = now
	}
	switch {
	case settled, !n.interpreted() && n.hasOnlyOldPods(now):
		return n.matchByTotals(settled)
	case n.fingerprintsNeverMatch(now):
		return n.matchOverdueByTotals(), true
	default:
		// The report may be of a pod that our watch has yet to deliver.
		return nil, false
	}
}

// hasOnlyOldPods reports whether every aligned pod has been on the node for so long that any report includes it.
// It goes by the pods' own timestamps, so a process that has just started need not wait for the node to settle.
func (n *node) hasOnlyOldPods(now timestamp) bool {
	return !n.anyPod(func(p *podRecord) bool {
		old := p.admitted() && !p.terminating() && now.since(p.seenBoundAt) > settleTime
		return n.aligns(p) && !old
	})
}

// fingerprintsNeverMatch says that no lag explains the mismatch. A kubelet before
// 1.34 lists finished pods, for example, and our watch does not deliver those.
func (n *node) fingerprintsNeverMatch(now timestamp) bool {
	return n.unmatchedSince != 0 && now.since(n.unmatchedSince) > settleTime
}

// matchOverdueByTotals is for a busy node, which never settles. So much may have happened since its last good
// report that not every order can be tried. It then keeps to the API's order, and to the latest matches.
func (n *node) matchOverdueByTotals() []podSet {
	matches, usable := n.matchByTotals(false)
	if usable && len(matches) <= maxInterpretations {
		return matches
	}
	matches, _ = n.matchByTotals(true)
	return matches[:min(len(matches), maxInterpretations)]
}

// matchByConsumers takes the pods that the report lists. It adds those that the report must have
// passed over, because replaying their admission on a later state would put them in the wrong zones.
func (n *node) matchByConsumers() []podSet {
	included := n.podsWhere(func(p *podRecord) bool {
		_, listed := n.report.Consumers[p.uid]
		return listed
	})
	// The report is no older than the bind of any pod that it lists.
	var takenAfter timestamp
	for p := range included {
		takenAfter = max(takenAfter, p.boundAt)
	}
	// No report ever lists these, so it cannot say whether they had been admitted.
	invisible := n.podsWhere(func(p *podRecord) bool {
		return p.live() && !p.bindHeld() && n.aligns(p) && !n.visibleInReports(p)
	})
	for _, p := range n.pods {
		passedOver := p.admittedAt < takenAfter || (p.admitted() && invisible.Has(p))
		if passedOver && p.live() && n.aligns(p) {
			included.Insert(p)
		}
	}
	if included.IsSuperset(invisible) {
		return []podSet{included}
	}
	return []podSet{included, included.Union(invisible)}
}

// fallbackInterpretations is for a report whose totals no set of pods explains. The pods that
// may be missing from it are charged on top of it, and the last good interpretations still count.
func (n *node) fallbackInterpretations(settled bool) []interpretation {
	likely := n.assumeIncluded(func(p *podRecord) bool { return p.reported || p.admitted() })
	reportMayLag := n.anyPod(func(p *podRecord) bool {
		cameUnreported := p.live() && !p.reported
		wentSinceReported := !p.live() && p.reported
		return n.aligns(p) && (cameUnreported || wentSinceReported)
	})
	if settled || !reportMayLag {
		// The report is current, so what the pods do not explain belongs to something that
		// we cannot see. That makes this the good interpretation for later reports to build on.
		likely.fallback = false
		return []interpretation{likely}
	}
	cautious := n.assumeIncluded(func(p *podRecord) bool { return p.reported })
	lastGood := slices.DeleteFunc(slices.Clone(n.interpretations), func(in interpretation) bool {
		return in.fallback || in.Machine != n.report.Machine
	})
	return append(lastGood, cautious, likely)
}

// assumeIncluded takes the report to include the live pods that match, oldest first, as far as its totals reach.
func (n *node) assumeIncluded(match func(*podRecord) bool) interpretation {
	matching := n.podsWhere(func(p *podRecord) bool { return p.live() && match(p) })
	pods := slices.SortedFunc(maps.Keys(matching), func(a, b *podRecord) int {
		return cmp.Compare(a.seenBoundAt, b.seenBoundAt)
	})
	for !n.report.covers(pods) {
		pods = pods[:len(pods)-1]
	}
	return interpretation{Report: n.report, receivedAt: n.receivedAt, includes: sets.New(pods...), fallback: true}
}

// prune marks the pods that are certainly in the report, and
// deletes those that are gone and can no longer explain anything.
func (n *node) prune(now timestamp) {
	var inEvery, inSome podSet
	for i, in := range n.interpretations {
		if i == 0 {
			inEvery = in.includes
		}
		inEvery = inEvery.Intersection(in.includes)
		inSome = in.includes.Union(inSome)
	}
	var takenAfter timestamp
	for p := range inEvery {
		p.reported = true
		takenAfter = max(takenAfter, p.boundAt)
	}
	for uid, p := range n.pods {
		if p.live() || inSome.Has(p) {
			continue
		}
		goneBeforeReport := p.reported || p.goneAt < takenAfter
		if goneBeforeReport || (now.since(p.goneAt) > retentionTime && !n.mayHaveMovedUnreportedPod(p)) {
			delete(n.pods, uid)
		}
	}
}

// mayHaveMovedUnreportedPod reports whether a pod that is gone may be the reason
// for the zones of a pod that no report has included yet.
func (n *node) mayHaveMovedUnreportedPod(gone *podRecord) bool {
	if gone.demand == nil || n.report == nil {
		return false
	}
	return n.anyPod(func(p *podRecord) bool {
		overlapped := p.boundAt <= gone.goneAt && p.admissionDeadline() >= gone.boundAt
		return overlapped && p.live() && !p.reported && n.aligns(p)
	})
}
