package numa

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

func TestTheMessageStaysShortOnManyNodesAndNamesTheNearestMiss(t *testing.T) {
	// With 32 zones, one reason alone is too long.
	for zoneCount, nodeCount := range map[int]int{2: 1000, 32: 40} {
		r := newRig(t)
		pod := probe("1 memory=2000Mi")
		cycle := framework.NewCycleState()
		r.plugin.PreFilter(t.Context(), cycle, pod, nil)
		diagnosis := framework.Diagnosis{NodeToStatus: framework.NewDefaultNodeToStatus()}
		for i := range nodeCount {
			name := fmt.Sprint("node-", i)
			// Every hundredth node has no report. Of the others, node-37 has the most memory free.
			if i%100 != 0 {
				zone := fmt.Sprintf("8 memory=%dMi/4Gi", 1000-nodeCount+(i+nodeCount-38)%nodeCount)
				topology := nrtOf(single, slices.Repeat([]string{zone}, zoneCount)...)
				topology.Name = name
				r.report(topology)
			}
			info := framework.NewNodeInfo()
			info.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
			diagnosis.NodeToStatus.Set(name, r.plugin.Filter(t.Context(), cycle, pod, info))
		}
		failure := &framework.FitError{Pod: pod, NumAllNodes: nodeCount, Diagnosis: diagnosis}
		// Preemption may list all of the reasons a second time.
		preemption := failure.Error()
		var plugin fwk.Plugin = r.plugin
		_, status := plugin.(fwk.PostFilterPlugin).PostFilter(t.Context(), cycle, pod, diagnosis.NodeToStatus)
		failure.Diagnosis.PostFilterMsg = preemption + status.Message()

		message := failure.Error()
		if len(message) > 2048 {
			t.Errorf("with %d zones, the message has %d bytes", zoneCount, len(message))
		}
		for _, want := range []string{"nearest miss: node-37: cannot align", "zone 0 has 999Mi", "numa.unconstrainedNodes"} {
			if !strings.Contains(message, want) {
				t.Errorf("the message lacks %q: %s", want, message)
			}
		}
	}
}
