package numa

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// kube-scheduler tries a gang by reserving its members one by one and then taking all of that back.
// Only if enough of them fit does it reserve them again, to bind them. The first round is the trial.
// It stays out of the ledger, so that a gang which cannot start leaves no trace there.

const trialKey fwk.StateKey = TopologyMatchName + "/trial"

// trial is what the members of a gang suppose while they are tried.
type trial struct {
	// placed has the members that have been given a node, in order, by the name of that node.
	placed map[string][]placedMember
	// actual is nil unless pods have been taken off the nodes. It has the nodes as they are, by name.
	actual map[string]fwk.NodeInfo
}

type placedMember struct {
	uid    types.UID
	demand *kubelet.Demand
}

// Clone implements fwk.StateData. All members share one trial.
func (t *trial) Clone() fwk.StateData { return t }

// trialOf is nil for a pod that is not tried as the member of a gang.
func (t *Tracker) trialOf(cycle fwk.CycleState) *trial {
	if !cycle.IsPodGroupSchedulingCycle() {
		return nil
	}
	gang := cycle.GetPodGroupSchedulingCycle()
	if shared, err := gang.Read(trialKey); err == nil {
		return shared.(*trial)
	}
	shared := &trial{placed: map[string][]placedMember{}, actual: t.actualNodes}
	gang.Write(trialKey, shared)
	return shared
}

// SupposeDepartures calls try, in which gangs are tried on nodes from which pods have been removed. kube-scheduler
// does not tell plugins which those are, so actual must have the nodes as they were before. Call it from the scheduling loop.
func (t *Tracker) SupposeDepartures(actual []fwk.NodeInfo, try func()) {
	t.actualNodes = make(map[string]fwk.NodeInfo, len(actual))
	for _, info := range actual {
		t.actualNodes[info.Node().Name] = info
	}
	defer func() { t.actualNodes = nil }()
	try()
}

func (t *trial) place(node string, uid types.UID, demand *kubelet.Demand) {
	t.placed[node] = append(t.placed[node], placedMember{uid: uid, demand: demand})
}

func (t *trial) takeBack(node string, uid types.UID) {
	t.placed[node] = slices.DeleteFunc(t.placed[node], func(member placedMember) bool { return member.uid == uid })
}

func (t *trial) demandsOn(node string) (demands []*kubelet.Demand) {
	for _, member := range t.placed[node] {
		demands = append(demands, member.demand)
	}
	return demands
}

// departedFrom returns the pods that are really on a node, and not on this copy of it.
func (t *trial) departedFrom(info fwk.NodeInfo) (pods []*corev1.Pod) {
	actual := t.actual[info.Node().Name]
	if actual == nil {
		return nil
	}
	staying := sets.New[types.UID]()
	for _, pod := range info.GetPods() {
		staying.Insert(pod.GetPod().UID)
	}
	for _, pod := range actual.GetPods() {
		if !staying.Has(pod.GetPod().UID) {
			pods = append(pods, pod.GetPod())
		}
	}
	return pods
}
