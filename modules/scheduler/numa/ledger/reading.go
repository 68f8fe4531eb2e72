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
	settleTime = tick(2 * time.Minute)
	// memoryTime is how long a pod that is gone can still explain a new report.
	memoryTime = tick(5 * time.Minute)
	// maxReadings bounds the work on a report that could mean many things.
	maxReadings = 8
)

// reading is one answer to the question of which pods a report includes.
type reading struct {
	*Report
	received tick
	includes sets.Set[*entry]
	// guess marks a reading that the report's own figures do not bear out.
	guess bool
}

// read interprets the latest report. Until that succeeds, the readings of an
// earlier report stay in force, with more history to replay on them.
func (n *node) read(now tick) {
	r, settled := n.report, now-n.lastChange > settleTime
	var candidates []sets.Set[*entry]
	switch {
	case r.Consumers != nil:
		candidates = n.byConsumers()
	case r.Fingerprint != "":
		if candidates = n.cuts(n.matchesFingerprint); len(candidates) == 0 && !settled {
			return
		}
	}
	if len(candidates) == 0 {
		var complete bool
		if candidates, complete = n.byTotals(settled); !complete {
			return
		}
	}
	if settled && len(candidates) > 1 && !n.inFlight() {
		candidates = candidates[:1]
	}
	if len(candidates) > maxReadings {
		return
	}
	var readings []reading
	for _, includes := range candidates {
		readings = append(readings, reading{Report: r, received: n.received, includes: includes})
	}
	if len(readings) == 0 {
		readings = n.guesses(settled)
	}
	// What the old readings imply about each pod's zones outlives them.
	if len(n.readings) > 0 && n.readings[0].Report != r && n.readings[0].Machine == r.Machine && r.Consumers == nil {
		n.outlook()
	}
	n.readings, n.cached = readings, nil
	n.unread = len(readings) > 1 || r.Consumers != nil
	n.forget(now)
}

func (n *node) selected(keep func(*entry) bool) sets.Set[*entry] {
	picked := sets.New[*entry]()
	for _, e := range n.entries {
		if keep(e) {
			picked.Insert(e)
		}
	}
	return picked
}

func (n *node) aligns(e *entry) bool { return n.report.Machine.Aligns(e.demand) }

func (n *node) inFlight() bool {
	return len(n.selected(func(e *entry) bool { return e.live() && e.admitted == never && n.aligns(e) })) > 0
}

// byConsumers takes the listed pods, and those that the report must have passed
// over: replaying them on a later state would put them in the wrong zones.
func (n *node) byConsumers() []sets.Set[*entry] {
	listed := n.selected(func(e *entry) bool { _, listed := n.report.Consumers[e.uid]; return listed })
	var cut tick
	for e := range listed {
		cut = max(cut, e.bound)
	}
	invisible := n.selected(func(e *entry) bool { return e.live() && e.turn == nil && n.aligns(e) && !n.shows(e) })
	sure := listed.Union(n.selected(func(e *entry) bool {
		return e.live() && n.aligns(e) && (e.admitted < cut || e.admitted != never && invisible.Has(e))
	}))
	if sure.IsSuperset(invisible) {
		return []sets.Set[*entry]{sure}
	}
	return []sets.Set[*entry]{sure, sure.Union(invisible)}
}

// shows is false for a pod of which only init containers take a share.
func (n *node) shows(e *entry) bool {
	return e.demand != nil && slices.Max(append(n.report.Machine.Lasting(e.demand), 0)) > 0
}

// cuts returns the sets of pods that the node may have held at one time and that
// match, latest first. The kubelet follows the API's order of arrivals and of
// departures, but runs behind on the first and ahead on the second.
func (n *node) cuts(match func([]*entry) bool) (found []sets.Set[*entry]) {
	// A pod that went without a start time was most likely rejected.
	arrivals := slices.SortedFunc(maps.Keys(n.selected(func(e *entry) bool { return e.turn == nil && (e.live() || e.admitted != never) })),
		func(a, b *entry) int {
			return cmp.Or(cmp.Compare(a.arrived, b.arrived), cmp.Compare(a.bound, b.bound), cmp.Compare(a.admitted, b.admitted), cmp.Compare(a.uid, b.uid))
		})
	departures := slices.DeleteFunc(slices.Clone(arrivals), func(e *entry) bool { return e.leaving == never })
	slices.SortFunc(departures, func(a, b *entry) int { return cmp.Or(cmp.Compare(a.gone, b.gone), cmp.Compare(a.leaving, b.leaving)) })

	var seen []sets.Set[*entry]
	for count, before := len(arrivals), never; count >= 0; count-- {
		held, after := slices.Clone(arrivals[:count]), tick(0)
		for _, e := range held {
			after = max(after, e.bound)
		}
		var matches [][]*entry
		for i := 0; after <= before; i++ {
			if (i == len(departures) || after <= departures[i].gone) && match(held) {
				matches = append(matches, slices.Clone(held))
			}
			if i == len(departures) {
				break
			}
			held, after = slices.DeleteFunc(held, func(e *entry) bool { return e == departures[i] }), max(after, departures[i].leaving)
		}
		for _, pods := range slices.Backward(matches) {
			aligned := sets.New(slices.DeleteFunc(slices.Clone(pods), func(e *entry) bool { return !n.aligns(e) })...)
			if !slices.ContainsFunc(seen, aligned.Equal) {
				seen, found = append(seen, aligned), append(found, sets.New(pods...))
			}
		}
		// Reports do not go back in time.
		if count == 0 || arrivals[count-1].reported {
			break
		}
		before = min(before, arrivals[count-1].deadline())
	}
	return found
}

func (n *node) matchesFingerprint(pods []*entry) bool {
	r := n.report
	hashes := make([]uint64, 0, len(pods))
	for _, e := range pods {
		if !r.ExclusiveOnly || n.shows(e) {
			hashes = append(hashes, e.hash)
		}
	}
	// A pod is listed just before it is admitted, so its usage may still be missing.
	return fingerprint(hashes) == r.Fingerprint && !overdrawn(unexplained(r, pods))
}

// forget drops the pods that are gone and can no longer explain anything.
func (n *node) forget(now tick) {
	var inEvery, inSome sets.Set[*entry]
	for i, r := range n.readings {
		if inSome = r.includes.Union(inSome); i == 0 {
			inEvery = r.includes
		}
		inEvery = inEvery.Intersection(r.includes)
	}
	var cut tick
	for e := range inEvery {
		e.reported, cut = true, max(cut, e.bound)
	}
	for uid, e := range n.entries {
		switch {
		case e.live() || inSome.Has(e):
		case e.reported || e.gone < cut:
			delete(n.entries, uid)
		case now-e.gone > memoryTime:
			// It may still be the reason for the zone of a pod that no report has shown.
			if e.demand == nil || n.report == nil || len(n.selected(func(other *entry) bool {
				return other.live() && !other.reported && n.aligns(other) && other.bound <= e.gone && other.deadline() >= e.bound
			})) == 0 {
				delete(n.entries, uid)
			}
		}
	}
}
