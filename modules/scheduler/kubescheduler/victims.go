package kubescheduler

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"
)

// lowestPriorities has the lowest priority of any pod on each node, by the node's name. Only the scheduling loop uses it.
type lowestPriorities map[string]lowestPriority

type lowestPriority struct {
	generation int64
	priority   int32
	// members are the pods that have a group. Its priority counts for them, and can change while the node does not.
	members []*corev1.Pod
}

func (l lowestPriorities) on(info fwk.NodeInfo, groups fwk.PodGroupLister) int32 {
	name := info.Node().Name
	known, found := l[name]
	if !found || known.generation != info.GetGeneration() {
		known = lowestPriority{generation: info.GetGeneration(), priority: math.MaxInt32}
		for _, other := range info.GetPods() {
			pod := other.GetPod()
			known.priority = min(known.priority, corev1helpers.PodPriority(pod))
			if pod.Spec.SchedulingGroup != nil {
				known.members = append(known.members, pod)
			}
		}
		l[name] = known
	}
	lowest := known.priority
	for _, member := range known.members {
		lowest = min(lowest, preemption.GetPodPriority(member, groups, nil))
	}
	return lowest
}

// below returns the nodes with a pod that one of that priority could evict.
func (l lowestPriorities) below(priority int32, snapshot fwk.SharedLister) []fwk.NodeInfo {
	all, _ := snapshot.NodeInfos().List() // a snapshot never fails
	if len(l) > 2*len(all) {
		// Most of the entries are of nodes that are gone.
		clear(l)
	}
	var nodes []fwk.NodeInfo
	for _, info := range all {
		if l.on(info, snapshot.PodGroups()) < priority {
			nodes = append(nodes, info)
		}
	}
	return nodes
}

// nodesWithVictims hides from preemption the nodes on which a pod could evict nobody.
// Its dry run copies a node and all of its pods before it finds that out.
type nodesWithVictims struct {
	fwk.NodeToStatusReader
	nodes []fwk.NodeInfo
}

func (n nodesWithVictims) NodesForStatusCode(_ fwk.NodeInfoLister, code fwk.Code) ([]fwk.NodeInfo, error) {
	return slices.DeleteFunc(slices.Clone(n.nodes), func(info fwk.NodeInfo) bool { return n.Get(info.Node().Name).Code() != code }), nil
}
