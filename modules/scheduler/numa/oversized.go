package numa

import (
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// OversizedNote ends the message of a pod for which no waiting, preemption or further node of the same kind would help.
const OversizedNote = "the pod does not fit the NUMA zones of any node, even an empty one"

// NoteRefusal is called when no node has passed the filters. It finds out whether the pod is oversized.
// resolvable lists the nodes whose refusal may end when pods leave.
func (t *Tracker) NoteRefusal(cycle fwk.CycleState, uid types.UID, resolvable []fwk.NodeInfo) {
	data := dataOf(cycle)
	if data.demand == nil {
		return
	}
	refusing := map[*kubelet.Machine]bool{}
	for _, miss := range data.reasons.misses {
		if !miss.verdict.Unresolvable {
			return
		}
	}
	for _, info := range resolvable {
		m := t.Machine(info.Node().Name)
		if m == nil || (!refusing[m] && m.Check(kubelet.Usage{}, data.demand).Refusal == nil) {
			return
		}
		refusing[m] = true
	}
	if len(refusing) > 0 || len(data.reasons.misses) > 0 {
		data.reasons.oversized = true
		t.activator.markOversized(uid)
	}
}

// Oversized counts the waiting pods that are too large for the zones of every node.
func (t *Tracker) Oversized() (count int) {
	t.activator.each(func(p *pendingPod) {
		if p.oversized {
			count++
		}
	})
	return count
}
