package ledger

import (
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
	usage := NodeUsage{Machine: n.report.Machine}
	for i, used := range n.outlook(scenario{held: n.held}).usages {
		if i == 0 {
			usage.Used = used
		} else {
			usage.Used = usage.Used.Or(used)
		}
	}
	usage.Pods = n.podUsages()
	return usage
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
