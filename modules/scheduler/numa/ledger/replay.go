package ledger

import (
	"encoding/binary"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

const (
	// effortLimit bounds one replay or verdict to some milliseconds. Its unit is that of kubelet.Prediction.Effort.
	effortLimit = 100_000
	// bindEffortLimit bounds the replay that lets a bind go at once. It is lower, so
	// that our own binds do not add more orders than a later replay can follow.
	bindEffortLimit = effortLimit / 8
)

// admissionID names one admission in a timeline: the pod number index of a shape.
type admissionID struct {
	shape string
	index int
}

// replayResult is where a timeline can end, once every pod in flight has been admitted or rejected.
type replayResult struct {
	*timeline
	// usages is empty if no order of events explains what the API has shown.
	usages usageSet
	// mayFail has the admissions of pods in flight that the kubelet rejects in some order.
	mayFail sets.Set[admissionID]
	// approximate says that the orders were not followed, so that mayFail is unknown.
	approximate bool
}

// replayState stands for all of the orders that have admitted the same number of pods of each shape.
// What can happen next depends only on those numbers and on the usage, so such orders are followed as one.
type replayState struct {
	// admitted[g] counts the pods of timeline.groups[g] that the kubelet has admitted or rejected.
	admitted []int
	// now is the earliest time by which all of those admissions can have happened. It follows from admitted.
	now timestamp
	// usages has the result of each order. The pods that were gone before now have been taken out of it.
	usages usageSet
}

// replayStates holds the states in which the same number of pods has been admitted in total, by stateKey.
type replayStates map[string]*replayState

func stateKey(admitted []int) string {
	var key []byte
	for _, count := range admitted {
		key = binary.AppendUvarint(key, uint64(count))
	}
	return string(key)
}

// replayer has all that a replay changes, except the places of the replayed pods.
type replayer struct {
	*timeline
	effortLeft int
	mayFail    sets.Set[admissionID]
}

// replay follows every order of admissions that the timeline's windows allow. It
// fills in the places of the replayed pods. If it runs out of effort, complete is false.
//
// It goes in rounds, and each round admits one more pod in every state. The order of the work
// matters. To free a pod, or to allow for its init memory, a state needs that pod's places. Any
// admission that the state includes was made in an earlier round, so its places are known by then.
func (t *timeline) replay(effort int) (result replayResult, complete bool) {
	r := replayer{timeline: t, effortLeft: effort, mayFail: sets.New[admissionID]()}
	result = replayResult{timeline: t, mayFail: r.mayFail}
	first := &replayState{admitted: make([]int, len(t.groups)), usages: newUsageSet(t.start)}
	round := replayStates{"": first}
	for len(round) > 0 {
		nextRound := replayStates{}
		for _, key := range slices.Sorted(maps.Keys(round)) {
			state := round[key]
			deadline := t.nextDeadline(state)
			if deadline == never {
				// No admission is left, so this is the one state of the last round.
				result.usages = t.withoutGonePods(state, afterInFlight)
			}
			for g := range t.groups {
				if !t.mayBeNext(state, g, deadline) {
					continue
				}
				withinLimit := r.admitNext(state, g, deadline, nextRound)
				if !withinLimit {
					return replayResult{}, false
				}
			}
		}
		round = nextRound
	}
	return result, true
}

// nextDeadline is the time by which the state's next admission must have happened, or never if none is left.
func (t *timeline) nextDeadline(state *replayState) timestamp {
	deadline := never
	for g, group := range t.groups {
		if next := state.admitted[g]; next < len(group.admissions) {
			deadline = min(deadline, group.admissions[next].closes)
		}
	}
	return deadline
}

// mayBeNext reports whether the state's next admission can be a pod of group g.
// It cannot if that pod was bound only after some other pod had been admitted.
func (t *timeline) mayBeNext(state *replayState, g int, deadline timestamp) bool {
	admissions := t.groups[g].admissions
	next := state.admitted[g]
	return next < len(admissions) && admissions[next].opens <= deadline
}

// withoutGonePods returns the state's usages without the pods that are certainly gone by a later time.
func (t *timeline) withoutGonePods(state *replayState, by timestamp) usageSet {
	usages := state.usages
	for _, pod := range t.pods {
		if pod.role != transient && state.now <= pod.goneAt && pod.goneAt < by {
			usages = usages.without(pod)
		}
	}
	return usages
}

// admitNext gives the kubelet the next pod of group g, in each of a state's usages, and
// adds what comes of it to nextRound. It returns false if the effort has run out.
func (r *replayer) admitNext(from *replayState, g int, deadline timestamp, nextRound replayStates) (withinLimit bool) {
	group := &r.groups[g]
	index := from.admitted[g]
	admission := group.admissions[index]
	when := window{opens: max(from.now, admission.opens), closes: deadline}

	admitted := slices.Clone(from.admitted)
	admitted[g]++
	key := stateKey(admitted)
	to := nextRound[key]
	if to == nil {
		to = &replayState{admitted: admitted, now: when.opens, usages: usageSet{}}
	}

	// Both read the pods' places, so they must come before the loop that adds to those.
	usages := r.withoutGonePods(from, when.opens).sorted()
	uncertain := r.uncertainUsage(when, func(pod *timelinePod) bool { return r.mayBeAdmittedIn(from, pod) })
	// A pod's status may lag behind its admission. An exact report soon ends the doubt about such a pod.
	mayPrecedeUs := admission.opens == 0 && (admission.closes != afterInFlight || r.exact)
	if mayPrecedeUs {
		uncertain = uncertain.Plus(r.unknownPast)
	}
	for _, used := range usages {
		prediction := r.machine.Admit(used.Plus(uncertain), group.demand)
		r.effortLeft -= prediction.Effort
		if r.effortLeft < 0 || prediction.Incomplete {
			return false
		}
		for _, place := range prediction.Placements {
			to.usages.add(used.Plus(place.Used).Plus(place.InitKept))
			group.recordPlacement(place, when)
		}
		// A pod in flight may yet be rejected. But if the API has shown that the
		// pod was admitted, an order that rejects it did not happen, and ends here.
		inFlight := admission.closes == afterInFlight
		if prediction.Refusal != nil && inFlight {
			r.mayFail.Insert(admissionID{shape: group.demand.Shape, index: index})
			to.usages.add(used)
		}
	}
	if len(to.usages) > 0 {
		nextRound[key] = to
	}
	return true
}

// mayBeAdmittedIn reports whether a replayed pod can be one of those that the state has admitted.
func (t *timeline) mayBeAdmittedIn(state *replayState, pod *timelinePod) bool {
	g := slices.IndexFunc(t.groups, func(group shapeGroup) bool { return group.demand.Shape == pod.demand.Shape })
	count := state.admitted[g]
	return count > 0 && pod.boundAt <= t.groups[g].admissions[count-1].closes
}

// approximate stands in for a replay that takes too long. It covers every order
// at once, by charging each replayed pod to every zone that it could be in.
func (t *timeline) approximate(possiblePlacements func(*kubelet.Demand) []kubelet.Placement) replayResult {
	used := t.start
	for _, pod := range t.pods {
		if pod.role == replayed {
			pod.setPlaces(possiblePlacements(pod.demand))
		}
		switch {
		case pod.role == inReport && !pod.live():
			used = used.Minus(pod.charged(pod.anyPlace))
		case pod.role == replayed && pod.live():
			used = used.Plus(pod.charged(pod.anyPlace).OrNothing())
		}
	}
	return replayResult{timeline: t, usages: newUsageSet(used), approximate: true}
}
