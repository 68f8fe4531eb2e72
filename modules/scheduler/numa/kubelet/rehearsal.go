package kubelet

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

// CheckRestart charges each regrant to every zone that it may go to, which is quick, and refuses some pods that would do no harm.
// If each pod's placement is known, a rehearsal can follow the restart itself: pod by pod, in every order, and whichever pods have left.

const (
	// rehearsalEffortLimit is some milliseconds' worth.
	rehearsalEffortLimit = 200_000
	// maxResidents is how many pods a set of bits can stand for.
	maxResidents = 63
)

type rehearsal struct {
	*Machine
	effortLeft int
}

// actor is a pod in a rehearsal.
type actor struct {
	Resident
	// protected says that the restart must not kill it.
	protected bool
	// key is the same for pods that a restart treats alike.
	key string
}

// Rehearse reports whether a pod is admitted before, during and after a restart of the kubelet, and whether every pod
// that has room for its regrant keeps it. If so, it returns the Choices of Check. pairedCPUs is as for Usage.WithPairedCPUs.
func (m *Machine) Rehearse(residents []Resident, pairedCPUs []int64, d *Demand) (choices [][]Step, safe bool) {
	if len(residents) > maxResidents {
		return nil, false
	}
	r := &rehearsal{Machine: m, effortLeft: rehearsalEffortLimit}
	var used Usage
	for _, pod := range residents {
		used = used.Plus(pod.holdings())
	}
	now := m.Check(used.WithPairedCPUs(pairedCPUs), d)
	if now.Refusal != nil {
		return nil, false
	}
	cast := make([]actor, len(residents))
	for i, pod := range residents {
		cast[i] = r.newActor(pod, used)
	}
	// To decide first whether the large pods have left settles the most.
	slices.SortFunc(cast, func(a, b actor) int {
		return cmp.Or(cmp.Compare(m.memoryOf(b.Used), m.memoryOf(a.Used)), strings.Compare(a.key, b.key))
	})

	places, admitted := r.placements(used, pairedCPUs, cast, d)
	if !admitted || slices.ContainsFunc(places, func(place Placement) bool { return !r.harmsNobody(cast, d, place) }) {
		return nil, false
	}
	// A departure alone can get a pod rejected whose containers are aligned separately. That is not a matter of restarts.
	if !m.AlignsContainersSeparately(d) && slices.ContainsFunc(residents, Resident.regrants) {
		isAdmitted := func(used Usage, present []actor) bool {
			_, admitted := r.placements(used, nil, present, d)
			return admitted
		}
		if !r.whoeverLeaves(nil, cast, isAdmitted) {
			return nil, false
		}
	}
	return now.Choices, len(now.Choices) > 0
}

// newActor protects a pod unless it is sure to die on a machine of which used is taken.
func (r *rehearsal) newActor(pod Resident, used Usage) actor {
	a := actor{Resident: pod}
	key := pod.holdings().AppendKey(nil)
	if pod.regrants() {
		// The model takes a pod for dead that would break up a memory group, and the kubelet does not.
		a.protected = pod.Regrant.NeedsRoom() && (len(used.groups) > 0 || r.readmit(used, pod).mayLive)
		key = binary.AppendUvarint(pod.Regrant.AppendKey(key), uint64(pod.InitZones))
		key = append(key, pod.Demand.Shape...)
	}
	a.key = string(key)
	return a
}

func (r *rehearsal) readmit(used Usage, pod Resident) readmission {
	if r.effortLeft < 0 {
		return readmission{}
	}
	result, effort, complete := r.Machine.readmit(used, pod)
	r.effortLeft -= effort
	if !complete {
		r.effortLeft = -1
	}
	return result
}

// placements has those that a new pod can get at any moment of a restart. admitted is false if it may be rejected.
func (r *rehearsal) placements(used Usage, pairedCPUs []int64, present []actor, d *Demand) (places []Placement, admitted bool) {
	admitted = r.inEveryOrder(used, present, func(actor) bool { return true }, func(used Usage) bool {
		prediction := r.AdmitExactly(used.WithPairedCPUs(pairedCPUs), d)
		r.effortLeft -= prediction.Effort
		for _, place := range prediction.Placements {
			places = appendIfNew(places, place)
		}
		return prediction.Refusal == nil
	})
	return places, admitted
}

// harmsNobody reports whether the protected pods outlive a restart, once a new pod is in the given place.
func (r *rehearsal) harmsNobody(cast []actor, d *Demand, place Placement) bool {
	allSurvive := func(used Usage, present []actor) bool {
		return r.inEveryOrder(used, present, func(pod actor) bool { return !pod.protected }, func(Usage) bool { return true })
	}
	for _, stage := range stagesOf(d, place) {
		newcomer := []actor{r.newActor(stage, stage.holdings())}
		// Most pods that do harm need no departure for it, and that case is the quickest.
		if !r.whoeverLeaves(slices.Concat(cast, newcomer), nil, allSurvive) || !r.whoeverLeaves(newcomer, cast, allSurvive) {
			return false
		}
	}
	return true
}

// stagesOf has a new pod as it is while it runs, and while each of its plain init containers does.
func stagesOf(d *Demand, place Placement) []Resident {
	stages := []Resident{{Demand: d, Placement: place}}
	if place.InitMemory.IsZero() && d.plainInits() < 2 {
		return stages
	}
	for unfinished := 1; unfinished <= d.plainInits(); unfinished++ {
		stage := Resident{Demand: d, Placement: place, unfinished: unfinished}
		// As with CheckRestart, no room is kept for the pod itself in this short time.
		stage.Regrant.zones = 0
		stage.Regrant.away = 0
		if unfinished == d.plainInits() {
			stage.Used = place.Used.Plus(place.InitMemory)
		} else {
			stage.Used = place.Used.Plus(place.InitMemory.OrNothing())
		}
		stages = append(stages, stage)
	}
	return stages
}

// whoeverLeaves reports whether a check holds whichever of the undecided pods have left. It asks about all cases at once, with
// each such pod's usage as an interval. Only if that fails does it ask again, once with the first of them and once without.
func (r *rehearsal) whoeverLeaves(staying, undecided []actor, check func(used Usage, present []actor) bool) bool {
	var used Usage
	for _, pod := range staying {
		used = used.Plus(pod.holdings())
	}
	for _, pod := range undecided {
		used = used.Plus(pod.holdings().OrNothing())
	}
	r.effortLeft -= 10 * (len(staying) + len(undecided))
	if check(used, slices.Concat(staying, undecided)) {
		return true
	}
	if len(undecided) == 0 || r.effortLeft < 0 {
		return false
	}
	return r.whoeverLeaves(slices.Concat(staying, undecided[:1]), undecided[1:], check) && r.whoeverLeaves(staying, undecided[1:], check)
}

// inEveryOrder admits the pods again. The kubelet takes the oldest first, but creation times are in whole seconds.
// It returns false if a pod dies that must not, if check fails for a usage on the way, or if the effort runs out.
func (r *rehearsal) inEveryOrder(start Usage, present []actor, mayDie func(actor) bool, check func(Usage) bool) bool {
	pods := slices.DeleteFunc(slices.Clone(present), func(pod actor) bool { return !pod.regrants() })
	seen := map[string]bool{}
	var follow func(used Usage, done uint64) bool
	follow = func(used Usage, done uint64) bool {
		key := string(used.AppendKey(binary.AppendUvarint(nil, done)))
		if seen[key] {
			return true
		}
		seen[key] = true
		if !check(used) {
			return false
		}
		for i, pod := range pods {
			twinIsFirst := i > 0 && pods[i-1].key == pod.key && done&(1<<(i-1)) == 0
			if done&(1<<i) != 0 || twinIsFirst {
				continue
			}
			result := r.readmit(used, pod.Resident)
			// Like CheckRestart, this lets a regrant break up a group under a policy that enforces nothing, if no other comes after it.
			breakKillsNobody := len(pods) == 1 && !r.enforces()
			endangered := result.mayDie || (result.mayBreakGroup && !breakKillsNobody)
			if r.effortLeft < 0 || (endangered && !mayDie(pod)) {
				return false
			}
			for _, change := range result.changes {
				if !follow(used.Plus(change), done|1<<i) {
					return false
				}
			}
		}
		return true
	}
	return follow(start, 0)
}
