package lifecycle_test

import (
	"fmt"
	"testing"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// This is the whole story, with simulated kubelets, a DaemonSet and keelson's scheduler.
func TestLifecycleKeepsReclaimedPodsOffANodeUntilItsAgentRecovers(t *testing.T) {
	c := bin.Start(t, "--config", ConfigFile(t, `modules:
  lifecycle:
    evictionsPerSecond: 20
    agents:
      - {name: agent, namespace: default, selector: app=node-agent, taintAfter: 500ms, evictAfter: 1s, recoverAfter: 200ms}`))
	c.ApplyAll(t, Example(t, "lifecycle.yaml", "default")[0])
	for i := range 4 {
		Eventually(t, func() error {
			node := Read[corev1.Node](t, c, "", fmt.Sprint("node-", i))
			return Contains(node.Annotations[lifecycle.HealthAnnotation], "agent")
		})
	}
	agent := &c.Pods(t, "default", client.MatchingFields{"spec.nodeName": "node-0"})[0]
	cnr := func(t *testing.T) *katalyst.CustomNodeResource {
		return Read[katalyst.CustomNodeResource](t, c, "", "node-0")
	}
	c.Merge(t, cnr(t), `{"spec":{"taints":[{"key":"theirs","effect":"NoSchedule","qosLevel":"system_cores"}]}}`)

	namespace := c.Namespace(t)
	victim := lifecycletest.Reclaimed(shapes.Pod("victim", "1"))
	bystander := shapes.Pod("bystander", "1")
	guarded := lifecycletest.Reclaimed(shapes.Pod("guarded", "1"))
	guarded.Labels = map[string]string{"app": "guarded"}
	budget := BudgetFor(namespace, "guarded", "guarded")
	Must(t, c.Create(t.Context(), budget))
	for _, pod := range []*corev1.Pod{victim, guarded, bystander} {
		AwaitPhase(t, c, CreatePod(t, c, namespace, OnNode("node-0", pod)), corev1.PodRunning)
	}
	late := OnNode("node-0", lifecycletest.Reclaimed(shapes.Pod("late", "1")))

	step(t, "the node is tainted, and a reclaimed pod is evicted", func(t *testing.T) {
		c.Annotate(t, agent, knobs.PodState, knobs.Unready)
		Eventually(t, Gone(t, c, victim))
		Must(t, Want("the number of taints", len(cnr(t).Spec.Taints), 2))
	})
	step(t, "a disruption budget keeps its pod until it is deleted", func(t *testing.T) {
		c.AwaitEvent(t, namespace, "EvictionRefused", "disruption budget")
		Must(t, Want("whether the guarded pod stays", Gone(t, c, guarded)() != nil, true))
		Must(t, c.Delete(t.Context(), budget))
		Eventually(t, Gone(t, c, guarded))
	})
	step(t, "the scheduler keeps only reclaimed pods off the node", func(t *testing.T) {
		CreatePod(t, c, namespace, late)
		AwaitUnschedulable(t, c, late, "node.kubernetes.io/unschedulable:NoSchedule for reclaimed_cores")
		AwaitPhase(t, c, CreatePod(t, c, namespace, OnNode("node-0", shapes.Pod("welcome", "1"))), corev1.PodRunning)
	})
	step(t, "recovery removes only our taint, and lets the waiting pod in", func(t *testing.T) {
		c.Annotate(t, agent, knobs.PodState, "")
		Eventually(t, func() error { return Want("the number of taints", len(cnr(t).Spec.Taints), 1) })
		AwaitPhase(t, c, late, corev1.PodRunning)
		Must(t, Want("the taint that is left", cnr(t).Spec.Taints[0].Key, "theirs"))
	})
	step(t, "a pod of another QoS level was never evicted", func(t *testing.T) {
		Must(t, Want("whether the bystander stays", Gone(t, c, bystander)() != nil, true))
	})
}
