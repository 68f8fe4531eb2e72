package shuffle_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/e2e/manifest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/karpenter"
)

// The test marks the nodes itself. e2e/neighbours runs the real Karpenter.
func TestServersMakeWayOnADriftedNode(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "2")
	Must(t, manifest.InstallCRD(t.Context(), c, FromYAML(t, "", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: nodeclaims.karpenter.sh},
  spec: {group: karpenter.sh, scope: Cluster, names: {kind: NodeClaim, plural: nodeclaims}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)))
	claim := FromYAML(t, "", `{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: claim},
  status: {nodeName: node-0, conditions: [{type: Drifted, status: "True"}]}}`)
	node := func(name string) *corev1.Node { return Read[corev1.Node](t, c, "", name) }

	c.Merge(t, node("node-1"), `{"spec":{"unschedulable":true}}`)
	s := shuffletest.NewService(t, c).Edit(`{shuffleServer: {replicas: 2}}`).Apply().Settle()
	busy := s.Hold(0, "job")
	idle := s.Server(1)
	c.Merge(t, node("node-1"), `{"spec":{"unschedulable":false}}`)
	c.ApplyAll(t, claim)

	// minAvailable never lets both be released at once, so Karpenter alone could not move either.
	Eventually(t, Gone(t, c, idle))
	Eventually(t, func() error { return Want("the node of the idle server", s.Server(1).Spec.NodeName, "node-1") })
	s.AwaitDrains("0:Emptying")
	s.End(busy, "job")
	s.AwaitDrains("0:Released")
	s.SawEverything()
	Must(t, Want("the last server, which is Karpenter's to evict", s.Server(0).UID, busy.UID))
	Must(t, Want("whether the node is tainted", karpenter.HasTaint(node("node-0")), true))

	c.Merge(t, claim, `{"status":{"conditions":null}}`)
	s.AwaitDrains()
	Eventually(t, func() error {
		return errors.Join(Want("the taints", len(node("node-0").Spec.Taints), 0), Want("the losses of data", len(s.LostData()), 0))
	})
}
