package scheduler_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func gpus(count int) string { return fmt.Sprintf("1 %s=%d", knobs.GPU, count) }

// setGPUs returns once the Node has the total.
func (n testNode) setGPUs(perZone string, total int64) {
	n.set(knobs.GPUs, perZone)
	Eventually(n.T, func() error {
		allocatable := Read[corev1.Node](n.T, n.c, "", n.name).Status.Allocatable[knobs.GPU]
		return Want("the Node's GPUs", allocatable.Value(), total)
	})
}

// restartKubelet returns once the kubelet has admitted a pod after its restart.
func (n testNode) restartKubelet() {
	n.set(knobs.Restart, "1")
	after := OnNode(n.name, shapes.Burstable(shapes.Pod("after-the-restart", "1")))
	AwaitPhase(n.T, n.c, CreatePod(n.T, n.c, n.namespace, after), corev1.PodRunning)
}

func TestNodesAsNodeFeatureDiscoveryReportsThem(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--report", "nfd", "--report-lag", "200ms", "--nodes", "6", "--gpus", "2", "--default-kubelets", "2", "--unreported-nodes", "1")
	on := func(node, name string, test func(testNode)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newTestNode(t, c, node, c.Namespace(t))
			test(n)
			for _, pod := range c.Pods(t, n.namespace, client.MatchingFields{"status.phase": "Failed"}) {
				Must(t, Want("the scheduler of the failed pod "+pod.Name, pod.Spec.SchedulerName, corev1.DefaultSchedulerName))
			}
		})
	}
	on("node-0", "a restart of the kubelet finds room for init containers", func(n testNode) {
		withInit := n.run("with-init", "init 2 memory=40Gi", "2")
		AwaitUnschedulable(n.T, n.c, n.submit("large", "2 memory=30Gi"), "zone 0 must keep 40Gi memory free")
		n.run("small", "2 memory=20Gi")
		n.restartKubelet()
		AwaitPhase(n.T, n.c, withInit, corev1.PodRunning)
	})
	on("node-1", "under the default scheduler, that restart kills the pod", func(n testNode) {
		run := func(name string, containers ...string) *corev1.Pod {
			pod := OnNode(n.name, shapes.Pod(name, containers...))
			pod.Spec.SchedulerName = corev1.DefaultSchedulerName
			AwaitPhase(n.T, n.c, CreatePod(n.T, n.c, n.namespace, pod), corev1.PodRunning)
			return pod
		}
		withInit := run("with-init", "init 2 memory=40Gi", "2")
		run("large", "2 memory=30Gi")
		n.restartKubelet()
		AwaitPhase(n.T, n.c, withInit, corev1.PodFailed)
	})
	on("node-2", "a GPU that fails after the exporter has started is not counted on", func(n testNode) {
		n.run("first", gpus(1))
		n.setGPUs("2,1", 3)
		// The Node has two left, but they are in different zones.
		AwaitUnschedulable(n.T, n.c, n.submit("pair", gpus(2)), "it needs 2 "+knobs.GPU)
		n.run("single", gpus(1))
	})
	on("node-3", "GPUs that come after it has started can be used whole once it restarts", func(n testNode) {
		n.setGPUs("4,4", 8)
		pod := n.submit("four", gpus(4))
		AwaitUnschedulable(n.T, n.c, pod, "restart the exporter")
		n.set(knobs.Republish, "1")
		AwaitPhase(n.T, n.c, pod, corev1.PodRunning)
	})
	on("node-4", "a default kubelet takes a pod that is wider than a zone", func(n testNode) {
		n.run("wide", "20 memory=100Gi "+knobs.GPU+"=3")
	})
	on("node-5", "a node with no report takes only pods that no kubelet aligns", func(n testNode) {
		AwaitUnschedulable(n.T, n.c, n.submit("aligned", "1"), "no topology report", "numa.unconstrainedNodes")
		unaligned := OnNode(n.name, shapes.Burstable(shapes.Pod("unaligned", "1")))
		AwaitPhase(n.T, n.c, CreatePod(n.T, n.c, n.namespace, unaligned), corev1.PodRunning)
	})
}

func TestAPodGoesToANodeThatCanTakeItAtOnce(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "2")
	n := newTestNode(t, c, "node-0", "default")
	n.run("a", "9")
	n.run("b", "11")
	n.set(knobs.Paused, "true")
	six := n.submit("six", "6")
	Eventually(t, func() error {
		return Want("its node", Read[corev1.Pod](t, c, n.namespace, six.Name).Spec.NodeName, n.name)
	})

	// The pod fits node-0 and prefers it by far, but there it must not overtake "six", which never starts.
	four := shapes.Pod("four", "4")
	hostname := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{n.name}}
	four.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight:     100,
			Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{hostname}},
		}},
	}}
	AwaitPhase(t, c, CreatePod(t, c, n.namespace, four), corev1.PodRunning)
	Must(t, Want("its node", four.Spec.NodeName, "node-1"))
	Must(t, Want("failed attempts", len(c.Events(t, n.namespace, "FailedScheduling")), 0))
}
