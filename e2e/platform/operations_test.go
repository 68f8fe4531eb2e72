package platform_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// twoAgents watches deploy/examples/lifecycle.yaml, and so taints both a Node and its CustomNodeResource.
const twoAgents = `modules: {lifecycle: {agents: [
  {name: a, namespace: default, selector: app=node-agent, taintAfter: 1ms, startupGrace: 1ms},
  {name: b, namespace: default, selector: app=node-agent, taintAfter: 1ms, startupGrace: 1ms, handler: node}]}}
`

func breakExampleAgent(t *testing.T, c *Cluster, node string) {
	c.ApplyAll(t, Example(t, "lifecycle.yaml", "default")[0])
	var agents []corev1.Pod
	Eventually(t, func() error {
		agents = c.Pods(t, "default", client.MatchingLabels{"app": "node-agent"}, client.MatchingFields{"spec.nodeName": node})
		return Want("agents on "+node, len(agents), 1)
	})
	c.Annotate(t, &agents[0], knobs.PodState, knobs.Unready)
}

func TestStatusNamesWhatNeedsAttention(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--config", ConfigFile(t, twoAgents))
	AwaitStatus(t, c, false, "no replica holds the Lease", "no CA bundle")
	out, _ := c.Run(t, "uninstall", "--modules", "ray")
	Must(t, Contains(out, "still runs module ray"))

	off := c.Daemon(t, "--modules", "scheduler")
	AwaitStatus(t, c, true, "switched off", "4 of 4 nodes report")
	predating, _ := raytest.CreateCluster(t, c, "default")
	Must(t, off.Stop())
	c.Daemon(t)

	s := shuffletest.NewService(t, c).Apply().Settle()
	Must(t, Refused(s.Remove(s.Hold(0, "app")), "may hold data"))
	breakExampleAgent(t, c, "node-3")
	c.Annotate(t, Read[corev1.Node](t, c, "", "node-1"), knobs.ReportLag, "24h")
	CreatePod(t, c, "default", OnNode("node-1", shapes.Pod("unreported", "2")))
	CreatePod(t, c, "default", OnNode("node-2", shapes.Pod("reported", "2")))
	AwaitStatus(t, c, false, shuffletest.ServerSet+"-0 has been draining", "agent a is unhealthy on node-3", "report of node-1 is stale", "default/"+predating.Name+" is unprotected")
	Eventually(t, func() error {
		out, _ := c.Run(t, "status", "--stale-after", "1ms")
		return Want("stale reports in\n"+out, strings.Count(out, "is stale"), 1)
	})

	raytest.RegisterCodeFlare(t, c)
	Must(t, c.Create(t.Context(), &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "rss-webhook"}}))
	AwaitStatus(t, c, false, "CodeFlare operator", "named rss-webhook")
}

func TestStatusPassesWithoutTheOptionalCRDs(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--crds=false", "--nodes", "0")
	AwaitStatus(t, c, false, "waiting for the RemoteShuffleService CRD")
	crds, err := manifest.Read(deploy.Files, "crds/*.yaml")
	Must(t, errors.Join(err, manifest.InstallCRD(t.Context(), c, crds[0])))
	AwaitStatus(t, c, true, "waiting for KubeRay's RayCluster CRD", "neither the NodeResourceTopology")

	links := t.TempDir()
	for _, name := range []string{"kubectl-keelson", "kubectl_complete-keelson"} {
		Must(t, os.Symlink(bin.Keelson(), filepath.Join(links, name)))
	}
	node := BareNode(t, c, nil)
	help, helpErr := c.Exec(t, filepath.Join(links, "kubectl-keelson"), "status", "--help")
	offered, err := c.Exec(t, filepath.Join(links, "kubectl_complete-keelson"), "topology", "")
	Must(t, errors.Join(helpErr, err, Contains(help, "kubectl keelson status"), Contains(offered, node.Name)))
}

func TestPreflightSaysWhatWouldChangeOrBreak(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--install=false", "--nodes", "1")
	out, err := c.Run(t, "preflight")
	Must(t, errors.Join(err, Contains(out, "is supported", "CRD would be installed", "1 of 1 nodes report")))

	crds, err := manifest.Read(deploy.Files, "crds/*.yaml")
	crds[0].SetAnnotations(nil)
	Must(t, errors.Join(err, manifest.InstallCRD(t.Context(), c, crds[0])))
	s := shuffletest.NewService(t, c).Edit(`{shuffleServer: {hostNetwork: true}}`).Apply()
	c.Merge(t, Read[corev1.Namespace](t, c, "", s.Namespace), `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"baseline"}}}`)
	raytest.CreateCluster(t, c, "default")
	open := Example(t, "ray.yaml", s.Namespace)[0]
	Must(t, unstructured.SetNestedField(open.Object, "disabled", "spec", "authOptions", "mode"))
	operator := shapes.Pod("kuberay", "1")
	operator.Labels = map[string]string{"app.kubernetes.io/component": "kuberay-operator"}
	CreatePod(t, c, "default", operator)
	katalyst := Example(t, "lifecycle.yaml", "default")[1]
	katalyst.SetName("katalyst-scheduler")
	c.ApplyAll(t, open, katalyst)

	out, err = c.Run(t, "preflight")
	Must(t, errors.Join(Refused(err), Contains(out, "CRD is not keelson's", s.Namespace+"/demo needs host access", "default/demo runs on. If created again, its clients will need a token",
		s.Namespace+"/demo runs on, but would be refused", "operatorNamespaces", "Katalyst's scheduler default/katalyst-scheduler")))
	_, err = c.Run(t, "preflight", "--modules", "lifecycle")
	Must(t, err)
}

func TestUninstallLeavesWorkloadsAndNothingThatBlocksThem(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "2", "--config", ConfigFile(t, twoAgents))
	s, deleted := shuffletest.NewService(t, c).Edit(`{shuffleServer: {autoscaler: {enable: true, hpaSpec: {minReplicas: 3, maxReplicas: 5}}}}`).Apply().Settle(), shuffletest.NewService(t, c).Apply().Settle()
	deleted.Hold(0, "app")
	Must(t, c.Delete(t.Context(), deleted.RSS()))
	idle := Example(t, "numa.yaml", "default")[0]
	Must(t, unstructured.SetNestedField(idle.Object, int64(0), "spec", "replicas"))
	c.ApplyAll(t, idle, Example(t, "lifecycle.yaml", "default")[1])
	cluster, _ := raytest.CreateCluster(t, c, "default")
	c.Merge(t, cluster, `{"metadata":{"finalizers":["ray.openshift.ai/oauth-finalizer"]}}`)
	// On a node of its own, the taint starts no drain.
	sick := BareNode(t, c, nil)
	c.Merge(t, sick, `{"spec":{"taints":[{"key":"example.com/theirs","effect":"PreferNoSchedule"}]}}`)
	c.ApplyAll(t, Example(t, "lifecycle.yaml", "default")[0])
	AwaitStatus(t, c, false, "unhealthy on "+sick.Name, lifecycle.TaintKey, "reclaimed_cores", "Teardown")
	s.Hold(1, "app")
	pods := s.UIDs()

	says := func(passes bool, args string, parts ...string) {
		t.Helper()
		out, err := c.Run(t, strings.Fields("uninstall "+args)...)
		Must(t, errors.Join(Want("the success of\n"+out, err == nil, passes), Contains(out, parts...)))
	}
	says(false, "", "Deployment default/pinned asks for scheduler keelson", "Deployment default/batch asks", "RayCluster default/demo asks", deleted.Namespace+"/demo is draining", "--force")
	says(false, "--modules ray", "still runs module ray")
	says(false, "--force --keelson-namespace default", "pass --keelson-namespace keelson-system")
	says(true, "--force --dry-run", "Would:", "delete Deployment keelson-system/keelson", "Node "+sick.Name)
	Read[appsv1.Deployment](t, c, "keelson-system", "keelson")

	says(true, "--force", "Done:", "delete HorizontalPodAutoscaler", "which is being deleted")
	var budgets policyv1.PodDisruptionBudgetList
	var hooks admissionv1.ValidatingWebhookConfigurationList
	var mutators admissionv1.MutatingWebhookConfigurationList
	Must(t, errors.Join(c.List(t.Context(), &budgets, client.InNamespace(s.Namespace)), c.List(t.Context(), &hooks), c.List(t.Context(), &mutators)))
	p, node := &lifecycletest.Pool{T: t, Cluster: c}, Read[corev1.Node](t, c, "", sick.Name)
	nodes, err := c.Run(t, "nodes", "get", sick.Name)
	Must(t, errors.Join(err,
		Want("budgets and webhooks", len(budgets.Items)+len(hooks.Items)+len(mutators.Items), 0), Want("finalizers", len(s.RSS().Finalizers), 0),
		Want("the node's taints", len(node.Spec.Taints), 1), Want("its annotations", len(node.Annotations), 0), Want("a taint in\n"+nodes, strings.Contains(nodes, "NoSchedule"), false),
		Want("the pods", s.UIDs(), pods), Want("lost data", len(s.LostData())+len(deleted.LostData()), 0), p.Spared(deleted.Server(0))))
	Read[corev1.Secret](t, c, cluster.Namespace, raytest.DemoCA)
	Must(t, c.Delete(t.Context(), cluster))
	Eventually(t, Gone(t, c, cluster))
	Eventually(t, func() error { return s.Evict(s.Server(0)) })
	says(true, "--force", "Kept:")
}
