package platform_test

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/lifecycle"
)

// uninstall runs that command, and checks whether it succeeds and what it says.
func uninstall(t *testing.T, c *Cluster, args string, succeeds bool, says ...string) {
	t.Helper()
	out, err := c.Run(t, strings.Fields("uninstall "+args)...)
	Must(t, Want("the success of\n"+out, err == nil, succeeds))
	Must(t, Contains(out, says...))
}

func TestUninstallLeavesWorkloadsAndNothingThatBlocksThem(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "2", "--config", ConfigFile(t, twoAgents))

	running := shuffletest.NewService(t, c)
	running.Edit(`{shuffleServer: {autoscaler: {enable: true, hpaSpec: {minReplicas: 3, maxReplicas: 5}}}}`)
	running.Apply().Settle()
	deleted := shuffletest.NewService(t, c).Apply().Settle()
	deleted.Hold(0, "app")
	Must(t, c.Delete(t.Context(), deleted.RSS()))

	scaledToZero := Example(t, "numa.yaml", "default")[0]
	Must(t, unstructured.SetNestedField(scaledToZero.Object, int64(0), "spec", "replicas"))
	c.ApplyAll(t, scaledToZero, Example(t, "lifecycle.yaml", "default")[1])

	rayCluster, _ := raytest.CreateCluster(t, c, "default")
	c.Merge(t, rayCluster, `{"metadata":{"finalizers":["ray.openshift.ai/oauth-finalizer"]}}`)

	// No shuffle server runs on this node, so keelson's taint starts no drain.
	tainted := BareNode(t, c, nil)
	c.Merge(t, tainted, `{"spec":{"taints":[{"key":"example.com/theirs","effect":"PreferNoSchedule"}]}}`)
	c.ApplyAll(t, Example(t, "lifecycle.yaml", "default")[0])
	AwaitStatus(t, c, false, "unhealthy on "+tainted.Name, lifecycle.TaintKey, "reclaimed_cores", "Teardown")
	running.Hold(1, "app")
	podsBefore := running.UIDs()

	Step(t, "it refuses while workloads depend on keelson", func(t *testing.T) {
		uninstall(t, c, "", false,
			"Deployment default/pinned asks for scheduler keelson", "Deployment default/batch asks",
			"RayCluster default/demo asks", deleted.Namespace+"/demo is draining", "--force")
	})
	Step(t, "it refuses to remove one module that still runs", func(t *testing.T) {
		uninstall(t, c, "--modules ray", false, "still runs module ray")
	})
	Step(t, "it refuses the wrong namespace", func(t *testing.T) {
		uninstall(t, c, "--force --keelson-namespace default", false, "pass --keelson-namespace keelson-system")
	})
	Step(t, "a dry run lists the steps and takes none", func(t *testing.T) {
		uninstall(t, c, "--force --dry-run", true, "Would:", "delete Deployment keelson-system/keelson", "Node "+tainted.Name)
		Read[appsv1.Deployment](t, c, "keelson-system", "keelson")
	})

	uninstall(t, c, "--force", true, "Done:", "delete HorizontalPodAutoscaler", "which is being deleted")

	t.Run("no webhook is left", func(t *testing.T) {
		var validating admissionv1.ValidatingWebhookConfigurationList
		Must(t, c.List(t.Context(), &validating))
		var mutating admissionv1.MutatingWebhookConfigurationList
		Must(t, c.List(t.Context(), &mutating))
		Must(t, Want("webhook configurations", len(validating.Items)+len(mutating.Items), 0))
	})
	t.Run("the shuffle service has no budget and no finalizer", func(t *testing.T) {
		var budgets policyv1.PodDisruptionBudgetList
		Must(t, c.List(t.Context(), &budgets, client.InNamespace(running.Namespace)))
		Must(t, Want("budgets", len(budgets.Items), 0))
		Must(t, Want("finalizers", len(running.In(t).RSS().Finalizers), 0))
	})
	t.Run("a node keeps only the taints of others", func(t *testing.T) {
		node := Read[corev1.Node](t, c, "", tainted.Name)
		Must(t, Want("the node's taints", len(node.Spec.Taints), 1))
		Must(t, Want("its annotations", len(node.Annotations), 0))
		out, err := c.Run(t, "nodes", "get", tainted.Name)
		Must(t, err)
		Must(t, Want("a taint in\n"+out, strings.Contains(out, "NoSchedule"), false))
	})
	t.Run("shuffle servers keep running, with their data", func(t *testing.T) {
		running, deleted := running.In(t), deleted.In(t)
		Must(t, Want("the pods", running.UIDs(), podsBefore))
		Must(t, Want("lost data", len(running.LostData())+len(deleted.LostData()), 0))
		Must(t, (&lifecycletest.Pool{T: t, Cluster: c}).Spared(deleted.Server(0)))
	})
	t.Run("a RayCluster keeps its CA, and can be deleted", func(t *testing.T) {
		Read[corev1.Secret](t, c, rayCluster.Namespace, raytest.DemoCA)
		Must(t, c.Delete(t.Context(), rayCluster))
		Eventually(t, Gone(t, c, rayCluster))
	})
	t.Run("a shuffle server can be evicted", func(t *testing.T) {
		s := running.In(t)
		Eventually(t, func() error { return s.Evict(s.Server(0)) })
	})
	t.Run("it can be run again", func(t *testing.T) { uninstall(t, c, "--force", true, "Kept:") })
}
