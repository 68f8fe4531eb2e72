package lifecycle_test

import (
	"errors"
	"fmt"
	"testing"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestLifecycleKeepsReclaimedPodsOffANodeUntilItsAgentRecovers(t *testing.T) {
	c := bin.Start(t, "--config", ConfigFile(t, `modules:
  lifecycle:
    evictionsPerSecond: 20
    agents: [{name: agent, namespace: default, selector: app=node-agent, taintAfter: 500ms, evictAfter: 1s, recoverAfter: 200ms}]`))
	c.ApplyAll(t, Example(t, "lifecycle.yaml", "default")[0])
	for i := range 4 {
		Eventually(t, func() error {
			return Contains(Read[corev1.Node](t, c, "", fmt.Sprint("node-", i)).Annotations["keelson.io/agent-health"], "agent")
		})
	}
	agent := &c.Pods(t, "default", client.MatchingFields{"spec.nodeName": "node-0"})[0]
	taints := func(want int) func() error {
		return func() error {
			return Want("the number of taints", len(Read[katalyst.CustomNodeResource](t, c, "", "node-0").Spec.Taints), want)
		}
	}
	c.Merge(t, Read[katalyst.CustomNodeResource](t, c, "", "node-0"), `{"spec":{"taints":[{"key":"theirs","effect":"NoSchedule","qosLevel":"system_cores"}]}}`)

	namespace := c.Namespace(t)
	victim, guarded, bystander := lifecycletest.Reclaimed(shapes.Pod("victim", "1")), lifecycletest.Reclaimed(shapes.Pod("guarded", "1")), shapes.Pod("bystander", "1")
	guarded.Labels = map[string]string{"app": "guarded"}
	budget := BudgetFor(namespace, "guarded", "guarded")
	Must(t, c.Create(t.Context(), budget))
	for _, pod := range []*corev1.Pod{victim, guarded, bystander} {
		AwaitPhase(t, c, CreatePod(t, c, namespace, OnNode("node-0", pod)), corev1.PodRunning)
	}

	c.Annotate(t, agent, knobs.PodState, knobs.Unready)
	Eventually(t, Gone(t, c, victim))
	Must(t, taints(2)())
	c.AwaitEvent(t, namespace, "EvictionRefused", "disruption budget")
	Must(t, Want("whether the guarded pod stays", Gone(t, c, guarded)() != nil, true))
	Must(t, c.Delete(t.Context(), budget))
	Eventually(t, Gone(t, c, guarded))

	late := CreatePod(t, c, namespace, OnNode("node-0", lifecycletest.Reclaimed(shapes.Pod("late", "1"))))
	AwaitUnschedulable(t, c, late, "node.kubernetes.io/unschedulable:NoSchedule for reclaimed_cores")
	AwaitPhase(t, c, CreatePod(t, c, namespace, OnNode("node-0", shapes.Pod("welcome", "1"))), corev1.PodRunning)

	c.Annotate(t, agent, knobs.PodState, "")
	Eventually(t, taints(1))
	AwaitPhase(t, c, late, corev1.PodRunning)
	Must(t, errors.Join(
		Want("the taint that is left", Read[katalyst.CustomNodeResource](t, c, "", "node-0").Spec.Taints[0].Key, "theirs"),
		Want("whether the bystander stays", Gone(t, c, bystander)() != nil, true)))
}

func TestLifecycleGivesEachNodeObjectsThatFollowIt(t *testing.T) {
	c := bin.Start(t, "--nodes", "0")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "own", Labels: map[string]string{"pool": "a"}}}
	Must(t, c.Create(t.Context(), node))
	labels := func(want string) func() error {
		return func() error {
			return Want("the labels", fmt.Sprint(Read[katalyst.CustomNodeResource](t, c, "", "own").Labels), want)
		}
	}
	Eventually(t, labels("map[pool:a]"))
	Must(t, c.Delete(t.Context(), Read[katalyst.CustomNodeResource](t, c, "", "own")))
	cnr := Read[katalyst.CustomNodeResource](t, c, "", "own")
	c.Merge(t, cnr, `{"metadata":{"labels":{"theirs":"x"}}}`)
	c.Merge(t, node, `{"metadata":{"labels":{"pool":null}}}`)
	Eventually(t, labels("map[theirs:x]"))
	c.Merge(t, node, `{"metadata":{"labels":{"a":""}}}`)
	Eventually(t, labels("map[a: theirs:x]"))
	c.Merge(t, node, `{"metadata":{"labels":{"a":null,"b":""}}}`)
	Eventually(t, labels("map[b: theirs:x]"))
	cnc := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "config.katalyst.kubewharf.io/v1alpha1", Kind: "CustomNodeConfig"}}
	Eventually(t, func() error {
		err := c.Get(t.Context(), client.ObjectKeyFromObject(node), cnc)
		return errors.Join(err, Want("the CustomNodeConfig's labels", fmt.Sprint(cnc.Labels), "map[b:]"))
	})
	Must(t, c.Delete(t.Context(), node))
	Eventually(t, Gone(t, c, cnr))
	Eventually(t, Gone(t, c, cnc))
}
