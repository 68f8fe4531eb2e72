package numa

import (
	"fmt"
	"reflect"

	"github.com/go-logr/logr"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/keelson-io/keelson/modules/nodes"
)

func (t *Tracker) setTaints(name string, taints []katalyst.Taint) {
	if len(taints)+len(t.taints[name]) > 0 && !reflect.DeepEqual(t.taints[name], taints) {
		t.waiting.taintsChanged()
	}
	if t.taints[name] = taints; len(taints) == 0 {
		delete(t.taints, name)
	}
}

func (t *Tracker) anyTaints() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.taints) > 0
}

// Repels names a taint of the node's CustomNodeResource that keeps the pod off, if any.
func (t *Tracker) Repels(name string, pod *corev1.Pod) string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, taint := range t.taints[name] {
		level := nodes.QoSLevel(pod)
		if (taint.QoSLevel == level || taint.QoSLevel == "") && taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint.Taint, false) {
			t.waiting.refusedByTaint(pod.UID)
			return fmt.Sprintf("the node's CustomNodeResource has taint %s for %s pods", taint.ToString(), level)
		}
	}
	return ""
}
