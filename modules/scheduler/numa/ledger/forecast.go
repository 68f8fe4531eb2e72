package ledger

import (
	"slices"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// forecast caches a node's replays, and what follows from them, until the node next changes.
type forecast struct {
	// results has one replay for each interpretation that can be right.
	results []replayResult
	// actual and key are for the node as it is, with all of its held pods. They are filled in on first use.
	actual *outlook
	key    nodeKey
	// safeShape is the shape that was last found to need no hold. Choosing a node and reserving it both ask.
	safeShape string
	// refusals is by shape. Pods that wait ask for the same verdict again and again. Verdicts
	// that fit are not kept, as a burst of mixed pods would leave one for each pod on every node.
	refusals verdictsByShape
	// rehearsed has the results of node.rehearse, which is slow.
	rehearsed verdictsByShape
	// despiteDepartures has the results of the slow part of node.departureEndangers.
	despiteDepartures verdictsByShape
}

// maxVerdictsByShape is low because a refusal takes a kilobyte, on each of thousands of nodes.
const maxVerdictsByShape = 8

type verdictsByShape map[string]*Verdict

func (kept *verdictsByShape) put(demand *kubelet.Demand, v *Verdict) {
	if *kept == nil || len(*kept) > maxVerdictsByShape {
		*kept = verdictsByShape{}
	}
	(*kept)[demand.Shape] = v
}

func (f *forecast) mayFail(admission admissionID) bool {
	return slices.ContainsFunc(f.results, func(r replayResult) bool { return r.mayFail.Has(admission) })
}

// forecast replays the node, unless that has been done since its last change. The node must be interpreted.
func (n *node) forecast() *forecast {
	if n.cachedForecast == nil {
		results := n.replayAll(replayOptions{effort: effortLimit})
		n.storePlacements(results)
		n.cachedForecast = &forecast{results: results}
	}
	return n.cachedForecast
}

type replayOptions struct {
	effort int
	// anyMayLeave is as in timeline.
	anyMayLeave bool
}

// replayAll replays each interpretation. It returns at least one result.
func (n *node) replayAll(options replayOptions) (results []replayResult) {
	for _, in := range n.interpretations {
		t := n.timeline(in)
		t.anyMayLeave = options.anyMayLeave
		result, complete := t.replay(options.effort)
		if !complete {
			result = t.approximate(n.possiblePlacements)
		}
		// An interpretation under which a running pod would have been rejected is wrong.
		if len(result.usages) > 0 {
			results = append(results, result)
		}
	}
	if len(results) == 0 {
		return []replayResult{n.timeline(n.interpretations[0]).approximate(n.possiblePlacements)}
	}
	return results
}

// storePlacements keeps where the replays put each pod, for when a report includes it without saying where.
func (n *node) storePlacements(results []replayResult) {
	defer ExitOnPanic()
	found := map[*podRecord][]kubelet.Placement{}
	for _, result := range results {
		for _, pod := range result.pods {
			if pod.role == replayed {
				found[pod.podRecord] = append(found[pod.podRecord], pod.places...)
			}
		}
	}
	for p, places := range found {
		p.placements = places
	}
	// A pod that one interpretation replays and another includes could be anywhere.
	for _, in := range n.interpretations {
		for p := range in.includes {
			if found[p] != nil {
				p.placements = nil
			}
		}
	}
}
