package lifecycle_test

import (
	"fmt"
	"testing"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestLifecycleGivesEachNodeObjectsThatFollowIt(t *testing.T) {
	c := bin.Start(t, "--nodes", "0")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "own", Labels: map[string]string{"pool": "a"}}}
	Must(t, c.Create(t.Context(), node))
	cnr := func(t *testing.T) *katalyst.CustomNodeResource {
		return Read[katalyst.CustomNodeResource](t, c, "", node.Name)
	}
	awaitLabels := func(t *testing.T, want string) {
		Eventually(t, func() error { return Want("the labels", fmt.Sprint(cnr(t).Labels), want) })
	}
	cnc := &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "config.katalyst.kubewharf.io/v1alpha1", Kind: "CustomNodeConfig"},
	}

	step(t, "a CustomNodeResource is created, and created again", func(t *testing.T) {
		awaitLabels(t, "map[pool:a]")
		Must(t, c.Delete(t.Context(), cnr(t)))
		awaitLabels(t, "map[pool:a]")
	})
	step(t, "it loses the Node's last label, and keeps someone else's", func(t *testing.T) {
		c.Merge(t, cnr(t), `{"metadata":{"labels":{"theirs":"x"}}}`)
		c.Merge(t, node, `{"metadata":{"labels":{"pool":null}}}`)
		awaitLabels(t, "map[theirs:x]")
	})
	step(t, "it follows labels that have no value", func(t *testing.T) {
		c.Merge(t, node, `{"metadata":{"labels":{"a":""}}}`)
		awaitLabels(t, "map[a: theirs:x]")
		c.Merge(t, node, `{"metadata":{"labels":{"a":null,"b":""}}}`)
		awaitLabels(t, "map[b: theirs:x]")
	})
	step(t, "the CustomNodeConfig has the Node's labels", func(t *testing.T) {
		Eventually(t, func() error {
			if err := c.Get(t.Context(), client.ObjectKeyFromObject(node), cnc); err != nil {
				return err
			}
			return Want("the labels", fmt.Sprint(cnc.Labels), "map[b:]")
		})
	})
	step(t, "both go with the Node", func(t *testing.T) {
		last := cnr(t)
		Must(t, c.Delete(t.Context(), node))
		Eventually(t, Gone(t, c, last))
		Eventually(t, Gone(t, c, cnc))
	})
}
