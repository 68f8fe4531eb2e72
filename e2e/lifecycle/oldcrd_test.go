package lifecycle_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// dropQoSLevel makes the CRD like the one in Katalyst's charts.
func dropQoSLevel(p *lifecycletest.Pool) {
	const taint = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/taints/items"
	crd := FromYAML(p.T, "", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: customnoderesources.node.katalyst.kubewharf.io}}`)
	patch := fmt.Appendf(nil, `[{"op":"add","path":"%s/required","value":[]},{"op":"remove","path":"%[1]s/properties/qosLevel"}]`, taint)
	Must(p.T, p.Cluster.Patch(p.Context(), crd, client.RawPatch(types.JSONPatchType, patch)))
	Eventually(p.T, func() error {
		probe := FromYAML(p.T, "", `{apiVersion: node.katalyst.kubewharf.io/v1alpha1, kind: CustomNodeResource,
  metadata: {name: probe}, spec: {taints: [{key: a, effect: NoSchedule}]}}`)
		return p.Cluster.Create(p.Context(), probe, client.DryRunAll)
	})
}

func TestLifecycleTaintsOnceWhereTheCRDHasNoQoSLevel(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0", "--replicas", "0")
	p := &lifecycletest.Pool{T: t, Cluster: c, Namespace: c.Namespace(t)}
	dropQoSLevel(p)
	p.Configure("", lifecycletest.QuickAgent).Grow(3).Start()
	victim := p.Place(0, "victim")
	awaitEffects := func(want string) {
		t.Helper()
		Eventually(t, func() error {
			var effects []string
			for _, taint := range p.CNR(0).Spec.Taints {
				effects = append(effects, string(taint.Effect))
			}
			return Want("the taints' effects", fmt.Sprint(effects), want)
		})
	}

	p.BreakAgent(0)
	p.AwaitEvicted(victim)
	awaitIdle(p)
	awaitEffects("[NoScheduleForReclaimedTasks]")
	Must(t, Want("the taints added", p.Metric("keelson_lifecycle_actions_total", "action", "taint"), 1))

	// These are what the last release left behind.
	const pruned = `{"key":"node.kubernetes.io/unschedulable","effect":"NoSchedule"}`
	c.Merge(t, p.CNR(0), `{"spec":{"taints":[%s,%[1]s,%[1]s]}}`, pruned)
	awaitEffects("[NoScheduleForReclaimedTasks]")
	p.MendAgent(0)
	awaitEffects("[]")
}
