package kubescheduler

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestARefusalIsRepeatedOnlyWhileItHolds(t *testing.T) {
	large := shapes.Burstable(shapes.Pod("large", "9"))
	tainted := nodeWith("a", 16)
	tainted.Spec.Taints = []corev1.Taint{{Key: "kept", Effect: corev1.TaintEffectNoSchedule}}
	nominated := shapes.Burstable(shapes.Pod("nominated", "8"))
	nominated.Status.NominatedNodeName = "a"
	for name, tc := range map[string]struct {
		cpus      int64
		others    []*corev1.Pod
		first     *corev1.Pod
		changedTo *corev1.Node
		// want is a part of the repeated message, or empty if all nodes must be searched.
		want string
	}{
		"nothing has changed":         {cpus: 8, first: large, want: "2 Insufficient cpu"},
		"a node has another reason":   {cpus: 8, first: large, changedTo: tainted, want: "1 Insufficient cpu, 1 node(s) had untolerated"},
		"a node has room now":         {cpus: 8, first: large, changedTo: nodeWith("a", 16)},
		"another pod was refused":     {cpus: 16, first: shapes.Burstable(shapes.Pod("larger", "17"))},
		"a nomination was in the way": {cpus: 16, first: large, others: []*corev1.Pod{nominated}},
		"a report was missing":        {cpus: 16, first: shapes.Pod("large", "9")},
	} {
		simulate(t, []*corev1.Node{nodeWith("a", tc.cpus), nodeWith("b", 8)}, tc.others, func(s *Simulator, plugins wrappedProfile) {
			ctx, nodes := t.Context(), s.Nodes()
			plugins.refusal.remember(ctx, plugins, refusalOf(t, s, plugins, tc.first), nodes)
			if tc.changedTo != nil {
				nodes[0].SetNode(tc.changedTo)
			}

			second := tc.first
			if tc.first.Name != large.Name {
				second = large
			}
			again := plugins.refusal.repeat(ctx, plugins, framework.NewCycleState(), second, plugins.SignPod(ctx, second), nodes)
			if (again != nil) != (tc.want != "") || (again != nil && !strings.Contains(again.Error(), tc.want)) {
				t.Errorf("%s: the second pod gets %v, want %q", name, again, tc.want)
			}
		})
	}
}

func TestPreemptionIsShownOnlyTheNodesWithALowerPriority(t *testing.T) {
	bound := func(node string, priority int32) *corev1.Pod {
		pod := shapes.Burstable(shapes.Pod("on-"+node, "1"))
		pod.Spec.NodeName = node
		pod.Spec.Priority = &priority
		return pod
	}
	nodes := []*corev1.Node{nodeWith("empty", 1), nodeWith("equal", 1), nodeWith("lower", 1), nodeWith("tainted", 1)}
	simulate(t, nodes, []*corev1.Pod{bound("equal", 5), bound("lower", 4), bound("tainted", 4)}, func(_ *Simulator, plugins wrappedProfile) {
		statuses := framework.NewNodeToStatus(
			map[string]*fwk.Status{"tainted": fwk.NewStatus(fwk.UnschedulableAndUnresolvable)}, fwk.NewStatus(fwk.Unschedulable))
		shown := nodesWithVictims{NodeToStatusReader: statuses, nodes: plugins.lowest.below(5, plugins.SnapshotSharedLister())}
		got, err := shown.NodesForStatusCode(nil, fwk.Unschedulable)
		if err != nil || len(got) != 1 || got[0].Node().Name != "lower" {
			t.Errorf("preemption is shown %v, with the error %v", got, err)
		}
	})
}

func TestARefusalIsNotRepeatedForAPodThatHasChanged(t *testing.T) {
	node := nodeWith("a", 8)
	node.Spec.Taints = []corev1.Taint{{Key: "kept", Effect: corev1.TaintEffectNoSchedule}}
	simulate(t, []*corev1.Node{node}, nil, func(s *Simulator, plugins wrappedProfile) {
		pod := shapes.Burstable(shapes.Pod("pod", "1"))
		signature := plugins.SignPod(t.Context(), pod)
		plugins.refusal.remember(t.Context(), plugins, refusalOf(t, s, plugins, pod), s.Nodes())
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		if again := plugins.refusal.repeat(t.Context(), plugins, framework.NewCycleState(), pod, signature, s.Nodes()); again != nil {
			t.Errorf("with its old signature, a pod that tolerates the taint gets %v", again)
		}
	})
}

func refusalOf(t *testing.T, s *Simulator, plugins wrappedProfile, pod *corev1.Pod) *framework.FitError {
	t.Helper()
	info, _ := framework.NewPodInfo(pod)
	_, err := s.scheduler.SchedulePod(t.Context(), plugins, framework.NewCycleState(), &framework.QueuedPodInfo{PodInfo: info})
	miss, refused := errors.AsType[*framework.FitError](err)
	if !refused {
		t.Fatalf("%s is not refused: %v", pod.Name, err)
	}
	return miss
}
