package numa

import (
	"fmt"
	"reflect"

	"github.com/go-logr/logr"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/keelson-io/keelson/modules/nodes"
)

// setTaints needs t.mu to be locked.
func (t *Tracker) setTaints(node string, taints []katalyst.Taint) {
	old := t.taints[node]
	if len(old) == 0 && len(taints) == 0 {
		return
	}
	if !reflect.DeepEqual(old, taints) {
		t.activator.taintsChanged()
	}
	if len(taints) == 0 {
		delete(t.taints, node)
	} else {
		t.taints[node] = taints
	}
}

func (t *Tracker) anyTaints() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.taints) > 0
}

// CheckTaints returns an error that names a taint of the node's CustomNodeResource,
// if one keeps the pod off the node. The pod is then woken when any taint changes.
func (t *Tracker) CheckTaints(node string, pod *corev1.Pod) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, taint := range t.taints[node] {
		if keepsOff(&taint, pod) {
			// This is done under t.mu, so that the taint cannot be removed unnoticed in between.
			t.activator.markTainted(pod.UID)
			return fmt.Errorf("the node's CustomNodeResource has taint %s for %s pods", taint.ToString(), nodes.QoSLevel(pod))
		}
	}
	return nil
}

func keepsOff(taint *katalyst.Taint, pod *corev1.Pod) bool {
	if taint.Effect == corev1.TaintEffectPreferNoSchedule {
		return false
	}
	level := taint.QoSLevel
	if taint.Effect == nodes.ReclaimedTasksEffect {
		level = consts.QoSLevelReclaimedCores
	}
	if level != "" && level != nodes.QoSLevel(pod) {
		return false
	}
	const comparisonOperators = false
	asTolerated := taint.Taint
	// No pod can name the older effect in a toleration.
	if asTolerated.Effect == nodes.ReclaimedTasksEffect {
		asTolerated.Effect = corev1.TaintEffectNoSchedule
	}
	return !schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &asTolerated, comparisonOperators)
}
