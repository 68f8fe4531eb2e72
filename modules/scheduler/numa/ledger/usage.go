package ledger

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// NodeUsage is what a node's kubelet will have allocated once the pods in flight are admitted.
type NodeUsage struct {
	// Machine is nil if the node has no usable report.
	Machine *kubelet.Machine
	Used    kubelet.Usage
	// Pods is what each pod has, by the UID that the kubelet knows.
	Pods map[types.UID]kubelet.Usage
	// Problem says why Used is unknown, or is only what the report says. It is nil on an unconstrained node.
	Problem error
}

// Usage is for showing a node to people. Verdicts do not use it, as it merges all possible states into one.
func (l *Ledger) Usage(name string) NodeUsage {
	n := l.lockNode(name)
	defer n.mu.Unlock()
	n.refresh(l.now())
	if n.report == nil {
		return NodeUsage{Problem: n.noReport}
	}
	if !n.interpreted() {
		return NodeUsage{Machine: n.report.Machine, Used: n.report.Used, Problem: errOnlyAsReported}
	}
	return NodeUsage{Machine: n.report.Machine, Used: n.anyUsage(), Pods: n.podUsages()}
}

// anyUsage covers every state that the node may end in.
func (n *node) anyUsage() kubelet.Usage {
	var merged kubelet.Usage
	for i, used := range n.outlook(scenario{held: n.held}).usages {
		if i == 0 {
			merged = used
		} else {
			merged = merged.Or(used)
		}
	}
	return merged
}

func (n *node) podUsages() map[types.UID]kubelet.Usage {
	usages := map[types.UID]kubelet.Usage{}
	for _, result := range n.forecast().results {
		for _, pod := range result.pods {
			if !pod.live() {
				continue
			}
			used := pod.anyPlace.Used.Plus(pod.anyPlace.InitKept)
			if other, seen := usages[pod.uid]; seen {
				used = used.Or(other)
			}
			usages[pod.uid] = used
		}
	}
	return usages
}

// Room is millicores that are sure to be free.
type Room struct{ Total, InOneZone int64 }

// FreeCPUs sums the nodes of each policy, once the pods in flight are admitted.
func (l *Ledger) FreeCPUs() map[kubelet.Policy]Room {
	rooms := map[kubelet.Policy]Room{}
	l.eachNode(func(n *node) {
		n.refresh(l.now())
		if n.report == nil || !n.interpreted() {
			return
		}
		m := n.report.Machine
		cpu := m.ResourceIndex(corev1.ResourceCPU)
		if cpu < 0 {
			return
		}
		room := rooms[m.Policy]
		used := n.anyUsage()
		for zone, allocatable := range m.Resources[cpu].Allocatable {
			free := max(0, allocatable-m.AmountIn(used, cpu, 1<<zone).Hi)
			room.Total += free
			room.InOneZone = max(room.InOneZone, free)
		}
		rooms[m.Policy] = room
	})
	return rooms
}
