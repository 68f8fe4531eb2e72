package lifecycle_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/component-helpers/node/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// gpuCluster has four simulated nodes, each with two GPUs and a pod of their plugin.
type gpuCluster struct{ *Cluster }

func startGPUCluster(t *testing.T, settings, agent string) gpuCluster {
	t.Parallel()
	c := gpuCluster{bin.Start(t, "--gpus", "1", "--report", "keelson", "--report-lag", "0s", "--config", ConfigFile(t, fmt.Sprintf(`
modules: {lifecycle: {%s, agents: [{name: gpu, namespace: default, selector: app=gpu-plugin, devices: [%s], handler: node,
  taintAfter: 200ms, recoverAfter: 200ms, %s}]}}`, settings, knobs.GPU, agent)))}
	c.ApplyAll(t, Example(t, "gpu-plugin.yaml", "default")[0])
	for i := range 4 {
		Eventually(t, func() error { return Contains(c.node(t, i).Annotations[lifecycle.HealthAnnotation], "gpu") })
	}
	return c
}

func (c gpuCluster) node(t *testing.T, i int) *corev1.Node {
	return Read[corev1.Node](t, c.Cluster, "", fmt.Sprint("node-", i))
}

func (c gpuCluster) awaitPodOnFirstNode(t *testing.T, app string) *corev1.Pod {
	var pods []corev1.Pod
	Eventually(t, func() error {
		pods = c.Pods(t, "default", client.MatchingLabels{"app": app}, client.MatchingFields{"spec.nodeName": "node-0", "status.phase": "Running"})
		return Want("the pods of "+app, len(pods), 1)
	})
	return &pods[0]
}

// awaitFirstNode waits for the node's taints, and for its condition GPUFailed to be there or not.
func (c gpuCluster) awaitFirstNode(t *testing.T, taints string, handedOver bool) {
	t.Helper()
	Eventually(t, func() error {
		node := c.node(t, 0)
		var got []string
		for _, taint := range node.Spec.Taints {
			got = append(got, taint.ToString())
		}
		_, condition := nodeutil.GetNodeCondition(&node.Status, "GPUFailed")
		return errors.Join(
			Want("the taints", strings.Join(got, " "), taints),
			Want("whether it is handed over", condition != nil && condition.Status == corev1.ConditionTrue, handedOver),
		)
	})
}

func TestLifecycleRepairsANodeWhoseGPUFails(t *testing.T) {
	c := startGPUCluster(t, "evictionsPerSecond: 20", `drainShuffle: false, evictAfter: 500ms, evictRequesting: [nvidia.com/gpu],
  repair: {after: 2s, restarts: 2, condition: GPUFailed}`)
	const taint = lifecycle.TaintKey + "=no-drain:NoSchedule"
	c.ApplyAll(t, FromYAML(t, "default", `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: driver}, spec: {
  selector: {matchLabels: {app: driver}},
  template: {metadata: {labels: {app: driver}}, spec: {containers: [{name: driver, image: driver}]}}}}`))
	driver := c.awaitPodOnFirstNode(t, "driver")
	trainer := OnNode("node-0", shapes.Pod("trainer", "1 "+knobs.GPU+"=1"))
	bystander := OnNode("node-0", shapes.Pod("bystander", "1"))
	for _, pod := range []*corev1.Pod{trainer, bystander} {
		AwaitPhase(t, c.Cluster, CreatePod(t, c.Cluster, "default", pod), corev1.PodRunning)
	}

	step(t, "the node is tainted, and only the pod with a GPU is evicted", func(t *testing.T) {
		c.Annotate(t, c.node(t, 0), knobs.GPUs, "1,0")
		c.AwaitEvent(t, "default", "Tainted", "is Ready, but the node offers only 1 of its 2 nvidia.com/gpu")
		Eventually(t, Gone(t, c.Cluster, trainer))
	})
	step(t, "the plugin is restarted twice, and then the node is handed over", func(t *testing.T) {
		c.awaitFirstNode(t, taint, true)
		Eventually(t, func() error { return Want("the restarts", len(c.Events(t, "default", "AgentRestarted")), 2) })
	})
	step(t, "a driver that does not tolerate the taint comes back", func(t *testing.T) {
		Must(t, c.Delete(t.Context(), driver))
		Eventually(t, Gone(t, c.Cluster, driver))
		c.awaitPodOnFirstNode(t, "driver")
		c.awaitFirstNode(t, taint, true)
	})
	step(t, "recovery removes the taint and the condition", func(t *testing.T) {
		c.Annotate(t, c.node(t, 0), knobs.GPUs, "1,1")
		c.awaitFirstNode(t, "", false)
		AwaitPhase(t, c.Cluster, bystander, corev1.PodRunning)
	})
}

func TestWhileALimitHaltsTaintingNewPodsPreferHealthyNodes(t *testing.T) {
	c := startGPUCluster(t, "maxUnhealthy: 1", "")
	// The healthy node is the fullest, which the other plugins count against it.
	AwaitPhase(t, c.Cluster, CreatePod(t, c.Cluster, "default", OnNode("node-3", shapes.Burstable(shapes.Pod("load", "12")))), corev1.PodRunning)
	for i := range 3 {
		c.Annotate(t, c.node(t, i), knobs.GPUs, "1,0")
	}
	Eventually(t, func() error {
		for i := range 3 {
			if err := Contains(c.node(t, i).Annotations[lifecycle.HealthAnnotation], "halted"); err != nil {
				return err
			}
		}
		return nil
	})
	// The first may have been tainted before the limit tripped.
	open := slices.IndexFunc([]int{0, 1, 2}, func(i int) bool { return len(c.node(t, i).Spec.Taints) == 0 })
	for i := range 8 {
		pod := CreatePod(t, c.Cluster, "default", shapes.Burstable(shapes.Pod(fmt.Sprint("new-", i), "100m")))
		AwaitPhase(t, c.Cluster, pod, corev1.PodRunning)
		Must(t, Want("its node", Read[corev1.Pod](t, c.Cluster, "default", pod.Name).Spec.NodeName, "node-3"))
	}
	insistent := OnNode(fmt.Sprint("node-", open), shapes.Pod("insistent", "1"))
	AwaitPhase(t, c.Cluster, CreatePod(t, c.Cluster, "default", insistent), corev1.PodRunning)
}
