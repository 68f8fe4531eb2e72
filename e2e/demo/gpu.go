package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/nodes"
)

// running returns the running pod of an app that matches, or nil.
func (t *tour) running(ctx context.Context, app string, match func(corev1.Pod) bool) *corev1.Pod {
	for _, pod := range t.pods(ctx, app) {
		if pod.Status.Phase == corev1.PodRunning && match(pod) {
			return &pod
		}
	}
	return nil
}

func (t *tour) gpuPlugin(ctx context.Context) {
	t.apply(ctx, "gpu-plugin.yaml")
	var trainer, plugin *corev1.Pod
	var node corev1.Node
	t.await(ctx, "the pod with a GPU, and its node's plugin", func() bool {
		trainer = t.running(ctx, "trainer", func(corev1.Pod) bool { return true })
		if trainer == nil || !t.read(ctx, trainer.Spec.NodeName, &node) {
			return false
		}
		plugin = t.running(ctx, "gpu-plugin", func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
		return plugin != nil && strings.Contains(node.Annotations[nodes.AgentHealthAnnotation], `"gpu-plugin"`)
	})
	if t.err != nil {
		return
	}
	t.say("  pod %s: %s on %s", trainer.Name, trainer.Status.Phase, node.Name)

	gpus := node.Status.Capacity[knobs.GPU]
	perZone := gpus.Value() / 2
	setGPUs := func(inZone1 int64) {
		t.merge(ctx, &node, fmt.Sprintf(`{"metadata":{"annotations":{%q:"%d,%d"}}}`, knobs.GPUs, perZone, inZone1))
	}
	t.say("One GPU of %s fails, while the plugin stays Ready:", node.Name)
	setGPUs(perZone - 1)
	began := time.Now()
	step := func(what string, done func() bool) {
		t.await(ctx, "the moment when "+what, func() bool {
			name := node.Name
			node = corev1.Node{}
			return t.read(ctx, name, &node) && done()
		})
		t.say("  after %.1f s: %s", time.Since(began).Seconds(), what)
	}
	handOver := func() int {
		return slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Reason == health.HandOverReason })
	}
	step("the node is tainted", func() bool { return len(node.Spec.Taints) > 0 })
	step("its plugin is restarted", func() bool {
		return t.running(ctx, "gpu-plugin", func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name && pod.UID != plugin.UID }) != nil
	})
	step("the pod is evicted, and runs on another node", func() bool {
		return t.running(ctx, "trainer", func(pod corev1.Pod) bool { return pod.Spec.NodeName != node.Name }) != nil
	})
	step("the node is handed over, for a reboot or a replacement", func() bool { return handOver() >= 0 })
	if at := handOver(); at >= 0 {
		t.say("  condition %s: %s", node.Status.Conditions[at].Type, node.Status.Conditions[at].Message)
	}

	t.say("The GPU works again:")
	setGPUs(perZone)
	began = time.Now()
	step("the taint and the condition are gone", func() bool { return len(node.Spec.Taints) == 0 && handOver() < 0 })
}
