package numa

import (
	"fmt"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/nodes"
)

// ReclaimedResources are checked by the plugin. NodeResourcesFit must ignore them, as a Node does not list them.
func ReclaimedResources() []corev1.ResourceName {
	return []corev1.ResourceName{consts.ReclaimedResourceMilliCPU, consts.ReclaimedResourceMemory}
}

// CheckReclaimed returns an error if a node with the load present has too little reclaimed
// CPU or memory left for a pod. The pod is then woken when a CustomNodeResource changes.
func (t *Tracker) CheckReclaimed(node *corev1.Node, uid types.UID, pod, present Load) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var reported corev1.ResourceList
	if s := t.sources[node.Name]; s != nil && s.cnr.topology != nil {
		reported = s.cnr.topology.Reclaimed
	}
	check := func(name corev1.ResourceName, wanted, taken int64) error {
		allocatable := reported
		if _, listed := reported[name]; !listed {
			allocatable = node.Status.Allocatable
		}
		if wanted == 0 || wanted+taken <= amountOf(allocatable, name) {
			return nil
		}
		// This is done under t.mu, so that the report cannot change unnoticed in between.
		t.activator.markAwaitsCNR(uid)
		return fmt.Errorf("the node's CustomNodeResource has too little %s left", name)
	}
	if err := check(consts.ReclaimedResourceMilliCPU, pod.reclaimedMilliCPU, present.reclaimedMilliCPU); err != nil {
		return err
	}
	return check(consts.ReclaimedResourceMemory, pod.reclaimedMemory, present.reclaimedMemory)
}

// addIfReclaimed reads the node's report again when it first sees a reclaimed_cores pod, which the report may list.
func (t *Tracker) addIfReclaimed(pod *corev1.Pod) {
	if nodes.QoSLevel(pod) != consts.QoSLevelReclaimedCores {
		return
	}
	t.mu.RLock()
	known := t.reclaimedPods.Has(pod.UID)
	t.mu.RUnlock()
	if !known {
		t.update(pod.Spec.NodeName, func(*sources) { t.reclaimedPods.Insert(pod.UID) })
	}
}

func (t *Tracker) removeIfReclaimed(pod *corev1.Pod) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reclaimedPods.Delete(pod.UID)
}
