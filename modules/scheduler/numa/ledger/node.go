package ledger

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// node is the ledger of one node. mu guards all that follows it.
type node struct {
	machines *machinePool

	mu   sync.Mutex
	pods map[types.UID]*podRecord
	// held lists the reserved pods whose binds are held, in the order of their reservations.
	held []*podRecord
	// lastChangeAt is when a pod with a demand last came, started or went.
	lastChangeAt timestamp
	// departuresUntil is churnTime after the last news of such a pod leaving. So the time
	// starts when a pod's deletion begins, and starts again when the pod is gone.
	departuresUntil timestamp
	// arrivalsUntil is churnTime after the last bind of such a pod.
	arrivalsUntil timestamp
	// assumedQuiet is for Ledger.AssumeQuietNodes.
	assumedQuiet bool

	// report is the latest report. If it is nil, aligned pods wait with the reason
	// noReport. If that is nil too, they need no report on this node.
	report     *Report
	noReport   error
	receivedAt timestamp
	// interpretations says which pods a report includes. It is of an earlier
	// report than n.report for as long as n.report cannot be matched to the pods.
	interpretations []interpretation
	// firstMatched is the report that was matched by its totals with no earlier one to compare with.
	firstMatched *Report
	// mayReinterpret says that news of a pod may change the interpretations. It is true for a new report,
	// and stays true until the report has just one interpretation and lists no consumers.
	mayReinterpret bool
	// dirty says that there has been such news.
	dirty bool
	// unmatchedSince is when fingerprints began to match no set of pods. It is 0 if the last one matched.
	unmatchedSince timestamp
	// settledAt is when the report was last looked at again because the node had become quiet.
	settledAt timestamp

	// pendingLookups counts the pods about which the API server is being asked, because
	// their end may turn out to be a rejection, or their failed bind a success.
	pendingLookups int
	// suspects has the shapes of the pods whose end may turn out to be a rejection.
	suspects sets.Set[string]
	// backoffs is by shape.
	backoffs map[string]rejectionBackoff

	// cachedForecast is nil after every change to the node.
	cachedForecast *forecast
	// heldUnder is the forecast under which the first held bind was last found to be unsafe.
	heldUnder *forecast
	refused   refusedShapes
}

func newNode(machines *machinePool, now timestamp) *node {
	return &node{
		pods:         map[types.UID]*podRecord{},
		lastChangeAt: now,
		noReport:     ErrNoReport,
		suspects:     sets.New[string](),
		backoffs:     map[string]rejectionBackoff{},
		machines:     machines,
	}
}

// invalidate has the interpretations and the forecast worked out again when they are next needed.
func (n *node) invalidate() {
	n.cachedForecast = nil
	n.dirty = true
}

// podChanged is invalidate for news of one pod. It keeps the forecast if the pod cannot affect it.
func (n *node) podChanged(p *podRecord, now timestamp) {
	n.dirty = true
	if p.demand == nil {
		// A report that lists its consumers can show usage by a pod that we would not align.
		if n.report != nil && n.report.Consumers != nil {
			n.cachedForecast = nil
		}
		return
	}
	n.cachedForecast = nil
	n.lastChangeAt = now
	if p.terminating() {
		n.departuresUntil = now.add(churnTime)
	}
}

// refresh brings the interpretations up to date.
func (n *node) refresh(now timestamp) {
	if n.dirty && n.mayReinterpret && n.report != nil {
		n.interpret(now)
	}
	n.dirty = false
}

// interpreted reports whether there is an interpretation for the machine of the latest report.
func (n *node) interpreted() bool {
	return len(n.interpretations) > 0 && n.interpretations[0].Machine == n.report.Machine
}

// aligns reports whether the node chooses zones for any part of the pod. The node must have a report.
func (n *node) aligns(p *podRecord) bool { return n.report.Machine.Aligns(p.demand) }

// visibleInReports is false for a pod of which only plain init containers are aligned, unless the report is exact.
func (n *node) visibleInReports(p *podRecord) bool {
	if p.demand == nil {
		return false
	}
	if n.report.exact() {
		return n.aligns(p)
	}
	for _, amount := range n.report.Machine.SteadyRequest(p.demand) {
		if amount > 0 {
			return true
		}
	}
	return false
}

func (n *node) podsWhere(match func(*podRecord) bool) podSet {
	matching := podSet{}
	for _, p := range n.pods {
		if match(p) {
			matching.Insert(p)
		}
	}
	return matching
}

func (n *node) anyPod(match func(*podRecord) bool) bool {
	for _, p := range n.pods {
		if match(p) {
			return true
		}
	}
	return false
}
