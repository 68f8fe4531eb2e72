package ledger

import (
	"errors"
	"slices"
	"time"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// More room can get a pod rejected. Its first container may move to a zone that has just opened, and leave the other
// containers no way to follow. No departure can be foreseen, so such a pod stays off a node for as long as one is likely.

// churnTime is how long after one of a node's pods has come or gone we expect some pod to leave.
const churnTime = 15 * time.Second

var errChurn = errors.New(
	"pods may be leaving the node, and room that opens could draw a container to a zone too small for the rest")

// churnUntil is when the node will count as quiet. Arrivals count only under an
// exact report. With any other, too many pods would wait that no departure can hurt.
func (n *node) churnUntil() timestamp {
	if n.report != nil && n.report.exact() {
		return max(n.departuresUntil, n.arrivalsUntil)
	}
	return n.departuresUntil
}

// AssumeQuietNodes is for a command, which asks what fits and not when. The ledger then takes it that no pod
// has just arrived, and that none has come and gone since an exact report. Call it before anything else.
func (l *Ledger) AssumeQuietNodes() { l.assumesQuiet = true }

// noteArrival is for a bound pod. A mere reservation does not count, or the members of a gang would keep each other off the node.
func (n *node) noteArrival(p *podRecord, now timestamp) {
	if p.demand != nil && !n.assumedQuiet {
		// It is the bind's own time that counts, so that a process which has just started does not find every node busy.
		n.arrivalsUntil = max(n.arrivalsUntil, min(now, p.seenBoundAt).add(churnTime))
	}
}

// churnUntilSince is churnUntil for a held pod. It passed that check when it was reserved, so only a later departure counts.
func (n *node) churnUntilSince(reservedAt timestamp) timestamp {
	if n.departuresUntil < reservedAt.add(churnTime) {
		return 0
	}
	return n.departuresUntil
}

// departureEndangers reports whether the departure of other pods could get a pod rejected. fits is the pod's verdict.
func (n *node) departureEndangers(demand *kubelet.Demand, s scenario, fits *Verdict) bool {
	if n.report == nil || !n.report.Machine.AlignsContainersSeparately(demand) || fits.holdsWithAnyLess.Load() {
		return false
	}
	usages := n.outlook(s).usages
	// This starts from no usage, so it covers everything from an empty node to the fullest that is possible.
	var anyLess kubelet.Usage
	for _, used := range usages {
		anyLess = anyLess.Or(used)
	}
	if n.report.Machine.Check(anyLess, demand).Refusal == nil {
		fits.holdsWithAnyLess.Store(true)
		return false
	}
	f := n.forecast()
	if !n.report.exact() || len(f.results) > 1 {
		return true
	}
	if known := f.despiteDepartures[demand.Shape]; known != nil && n.isActual(s) {
		return !known.Fits()
	}
	holdings := f.results[0].holdingsThatMayLeave()
	endangered := slices.ContainsFunc(usages, func(used kubelet.Usage) bool {
		return !n.report.Machine.AdmitsWhoeverLeaves(used, holdings, demand)
	})
	if n.isActual(s) {
		v := &Verdict{}
		if endangered {
			v = blocked(errChurn)
		}
		f.despiteDepartures.put(demand, v)
	}
	return endangered
}

// holdingsThatMayLeave has an element for each bound pod. It leaves out terminating pods, as every outlook allows for their departure.
func (t *timeline) holdingsThatMayLeave() (holdings []kubelet.Usage) {
	for _, pod := range t.pods {
		if pod.seenBound() && !pod.terminating() {
			holdings = append(holdings, pod.anyPlace.Used.Plus(pod.anyPlace.InitKept))
		}
	}
	return holdings
}
