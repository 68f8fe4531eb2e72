package ledger

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// maxPlacementsPerPod is how many placements a replay keeps apart for one pod before it merges them.
const maxPlacementsPerPod = 16

// timeline is the input of a replay: a report under one interpretation, and what has happened since.
type timeline struct {
	machine *kubelet.Machine
	// start is the report's usage, with the memory groups of the pods that it includes.
	start kubelet.Usage
	// pairedCPUs is the report's.
	pairedCPUs []int64
	// pods is every pod that has, or had, aligned resources. It leaves out pods whose binds are held.
	pods []*timelinePod
	// groups has the pods whose admission is replayed, by shape.
	groups []shapeGroup
	// orphaned is what the report lists for pods that the API no longer has. It may have been freed.
	orphaned kubelet.Usage
	// unknownPast is what pods that we never saw may have used when an older pod was admitted. They may have come and gone
	// since the report, or be hidden, as Katalyst's agent hides those that the kubelet pins. It is set only if the report lists its pods.
	unknownPast kubelet.Usage
	// exact is the report's.
	exact bool
	// anyMayLeave says that any pod may leave before the pods in flight are admitted, and not only one that is terminating.
	anyMayLeave bool
}

// shapeGroup is the replayed pods of one shape. It makes no difference to the machine
// which of them the kubelet admits first, so the replay only counts how many it has admitted.
type shapeGroup struct {
	demand *kubelet.Demand
	pods   []*timelinePod
	// admissions[i] is when the kubelet admits the group's pod number i, whichever pod that is.
	admissions []window
}

// podRole says how a pod enters a replay.
type podRole int

const (
	// inReport pods are a part of the timeline's start.
	inReport podRole = iota
	// replayed pods are admitted during the replay.
	replayed
	// transient pods are gone, and we cannot tell whether they were on the node after the report: they may
	// have left before it, or have been rejected. They only add uncertainty to the admissions of their time.
	transient
)

type timelinePod struct {
	*podRecord
	role podRole
	// places lists where the pod can be. For a replayed pod, it starts empty and grows as the replay runs.
	places []kubelet.Placement
	// anyPlace covers all of places.
	anyPlace kubelet.Placement
	// starting is the memory of init containers that an exact report lists. It may have been freed since.
	starting kubelet.Usage
	// listedExactly says that an exact report has all that the pod has.
	listedExactly bool
}

func (n *node) timeline(in interpretation) *timeline {
	t := &timeline{machine: in.Machine, start: in.Used, pairedCPUs: in.PairedCPUs, exact: in.exact()}
	if in.Consumers != nil && !in.Machine.Dynamic && (!in.exact() || !n.assumedQuiet) {
		t.unknownPast = in.Machine.AnyUsage()
	}
	for uid, used := range in.Consumers {
		if n.pods[uid] == nil {
			t.orphaned = t.orphaned.Plus(used)
			t.start = t.start.Plus(used.MemoryGroups())
		}
	}
	records := slices.DeleteFunc(slices.Collect(maps.Values(n.pods)), func(p *podRecord) bool {
		_, listed := in.Consumers[p.uid]
		hasResources := in.Machine.Aligns(p.demand) || (listed && in.includes.Has(p))
		return p.bindHeld() || !hasResources
	})
	slices.SortFunc(records, func(a, b *podRecord) int { return cmp.Compare(a.uid, b.uid) })

	byShape := map[string][]*timelinePod{}
	for _, p := range records {
		pod := &timelinePod{podRecord: p, role: in.roleOf(p)}
		switch pod.role {
		case inReport:
			pod.setPlaces(n.reportedPlacements(in, p))
			init, listed := in.Init[p.uid]
			pod.starting = init.Starting
			pod.listedExactly = listed
			t.start = t.start.Plus(pod.anyPlace.Used.MemoryGroups())
		case replayed:
			byShape[p.demand.Shape] = append(byShape[p.demand.Shape], pod)
		case transient:
			pod.setPlaces(n.possiblePlacements(p.demand))
		}
		t.pods = append(t.pods, pod)
	}
	for _, shape := range slices.Sorted(maps.Keys(byShape)) {
		t.groups = append(t.groups, newShapeGroup(byShape[shape]))
	}
	return t
}

func (in interpretation) roleOf(p *podRecord) podRole {
	switch {
	case in.includes.Has(p):
		return inReport
	case p.live() || (p.admitted() && p.boundAt > in.receivedAt):
		return replayed
	default:
		return transient
	}
}

// newShapeGroup pairs the earliest bind with the earliest deadline, the second with the second, and
// so on. That puts the admissions in order, and still allows all that the pods' own windows allow.
func newShapeGroup(pods []*timelinePod) shapeGroup {
	opens := make([]timestamp, len(pods))
	closes := make([]timestamp, len(pods))
	for i, pod := range pods {
		opens[i] = pod.boundAt
		closes[i] = pod.admissionDeadline()
	}
	slices.Sort(opens)
	slices.Sort(closes)
	group := shapeGroup{demand: pods[0].demand, pods: pods, admissions: make([]window, len(pods))}
	for i := range pods {
		group.admissions[i] = window{opens: opens[i], closes: closes[i]}
	}
	return group
}

// recordPlacement notes a placement for each pod of the group that can have been admitted within w.
func (g *shapeGroup) recordPlacement(place kubelet.Placement, w window) {
	for _, pod := range g.pods {
		if pod.boundAt <= w.closes && pod.admissionDeadline() >= w.opens {
			pod.addPlace(place)
		}
	}
}

func (p *timelinePod) setPlaces(places []kubelet.Placement) {
	p.places = places
	p.anyPlace = kubelet.AnyOf(places)
}

func (p *timelinePod) addPlace(place kubelet.Placement) {
	if slices.ContainsFunc(p.places, place.Equal) {
		return
	}
	if len(p.places) == 0 {
		p.anyPlace = place
	}
	p.anyPlace = p.anyPlace.Or(place)
	p.places = append(p.places, place)
	if len(p.places) > maxPlacementsPerPod {
		p.places = []kubelet.Placement{p.anyPlace}
	}
}

// charged is what a replay's usage contains for the pod, if it is in the given place.
// For a pod in the report, InitKept is not in there; uncertainUsage adds it.
func (p *timelinePod) charged(place kubelet.Placement) kubelet.Usage {
	if p.role == replayed {
		return place.Used.Plus(place.InitKept)
	}
	return place.Used
}

func (t *timeline) mayHaveLeft(pod *timelinePod, w window) bool {
	return min(pod.terminatingAt, pod.goneAt) <= w.closes || (t.anyMayLeave && w.closes == afterInFlight)
}

// groupShift covers how the memory that a pod has freed since the report can have changed the split of a memory group.
func (t *timeline) groupShift(pod *timelinePod, w window) kubelet.Usage {
	if pod.role == transient {
		// Such a pod stays until the next report, which never comes if it has changed nothing.
		return kubelet.Usage{}
	}
	freed := pod.starting
	if pod.role == replayed {
		freed = pod.anyPlace.InitMemory
	}
	if t.mayHaveLeft(pod, w) {
		freed = freed.Plus(pod.anyPlace.Used)
	}
	return t.machine.GroupShift(freed)
}

// uncertainUsage is what must be added to a replay's usage, for an admission that happens within w.
// Upwards, it covers what pods may have although no report shows it. Downwards, it covers what
// terminating pods may have freed. A replayed pod counts only if mayBeAdmitted says so.
func (t *timeline) uncertainUsage(w window, mayBeAdmitted func(*timelinePod) bool) (uncertain kubelet.Usage) {
	mayBeUsed := func(u kubelet.Usage) {
		if !u.IsZero() {
			uncertain = uncertain.Plus(u.OrNothing())
		}
	}
	mayBeFreed := func(u kubelet.Usage) { uncertain = uncertain.Minus(u.OrNothing()) }

	mayBeFreed(t.orphaned)
	// Only under best-effort does a group's split matter, as a container can be hinted to one zone of a group.
	splitMatters := t.machine.Policy == kubelet.BestEffort
	if splitMatters {
		uncertain = uncertain.Plus(t.machine.GroupShift(t.orphaned))
	}
	for _, pod := range t.pods {
		goneBefore := pod.goneAt < w.opens
		boundAfter := pod.role != inReport && pod.boundAt > w.closes
		if boundAfter || (pod.role == replayed && !mayBeAdmitted(pod)) {
			continue
		}
		if splitMatters {
			uncertain = uncertain.Plus(t.groupShift(pod, w))
		}
		if goneBefore {
			continue
		}
		if pod.role == transient {
			mayBeUsed(pod.anyPlace.Used)
		}
		if pod.role != replayed {
			mayBeUsed(pod.anyPlace.InitKept)
		}
		if pod.runningAt >= w.opens {
			mayBeUsed(pod.anyPlace.AnyInitMemory())
		} else {
			mayBeUsed(pod.anyPlace.Regrant.Memory)
		}
		if pod.role != transient && t.mayHaveLeft(pod, w) {
			mayBeFreed(pod.charged(pod.anyPlace))
		} else if !pod.starting.IsZero() {
			mayBeFreed(pod.starting)
		}
	}
	return uncertain
}
