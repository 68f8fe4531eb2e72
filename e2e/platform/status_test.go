package platform_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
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
		agents = c.Pods(t, "default",
			client.MatchingLabels{"app": "node-agent"}, client.MatchingFields{"spec.nodeName": node})
		return Want("agents on "+node, len(agents), 1)
	})
	c.Annotate(t, &agents[0], knobs.PodState, knobs.Unready)
}

func TestStatusNamesWhatNeedsAttention(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--config", ConfigFile(t, twoAgents))
	t.Run("no leader, and webhooks that cannot be reached", func(t *testing.T) {
		AwaitStatus(t, c, false, "no replica holds the Lease", "no CA bundle")
	})
	t.Run("uninstall goes by the configuration while no replica runs", func(t *testing.T) {
		out, _ := c.Run(t, "uninstall", "--modules", "ray")
		Must(t, Contains(out, "still runs module ray"))
	})

	schedulerOnly := c.Daemon(t, "--modules", "scheduler")
	t.Run("a module that is off needs none", func(t *testing.T) {
		AwaitStatus(t, c, true, "switched off", "4 of 4 nodes report")
	})
	unprotected, _ := raytest.CreateCluster(t, c, "default")
	Must(t, schedulerOnly.Stop())
	c.Daemon(t)

	t.Run("a RayCluster that was created while ray was off", func(t *testing.T) {
		AwaitStatus(t, c, false, "default/"+unprotected.Name+" is unprotected")
	})
	t.Run("a long drain", func(t *testing.T) {
		s := shuffletest.NewService(t, c).Apply().Settle()
		Must(t, Refused(s.Remove(s.Hold(0, "app")), "may hold data"))
		AwaitStatus(t, c, false, shuffletest.ServerSet+"-0 has been draining")
	})
	t.Run("an unhealthy agent", func(t *testing.T) {
		breakExampleAgent(t, c, "node-3")
		AwaitStatus(t, c, false, "agent a is unhealthy on node-3")
	})
	t.Run("a stale topology report, and no other", func(t *testing.T) {
		c.Annotate(t, Read[corev1.Node](t, c, "", "node-1"), knobs.ReportLag, "24h")
		CreatePod(t, c, "default", OnNode("node-1", shapes.Pod("unreported", "2")))
		CreatePod(t, c, "default", OnNode("node-2", shapes.Pod("reported", "2")))
		AwaitStatus(t, c, false, "report of node-1 is stale")
		Eventually(t, func() error {
			out, _ := c.Run(t, "status", "--stale-after", "1ms")
			return Want("stale reports in\n"+out, strings.Count(out, "is stale"), 1)
		})
	})
	t.Run("all of those in one run", func(t *testing.T) {
		AwaitStatus(t, c, false, "is unprotected", "has been draining", "is unhealthy", "is stale")
	})
	t.Run("the operators that keelson replaces", func(t *testing.T) {
		raytest.RegisterCodeFlare(t, c)
		uniffles := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "rss-webhook"}}
		Must(t, c.Create(t.Context(), uniffles))
		AwaitStatus(t, c, false, "CodeFlare operator", "named rss-webhook")
	})
}

func TestCommandsWorkWithoutTheOptionalCRDs(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--crds=false", "--nodes", "0")
	t.Run("status fails without keelson's own CRD", func(t *testing.T) {
		AwaitStatus(t, c, false, "waiting for the RemoteShuffleService CRD")
	})
	crds, err := manifest.Read(deploy.Files, "crds/*.yaml")
	Must(t, err)
	Must(t, manifest.InstallCRD(t.Context(), c, crds[0]))
	t.Run("status passes without the CRDs of other projects", func(t *testing.T) {
		AwaitStatus(t, c, true, "waiting for KubeRay's RayCluster CRD", "neither the NodeResourceTopology")
	})

	runAs := func(t *testing.T, name string, args ...string) string {
		link := filepath.Join(t.TempDir(), name)
		Must(t, os.Symlink(bin.Keelson(), link))
		out, err := c.Exec(t, link, args...)
		Must(t, err)
		return out
	}
	t.Run("the help of the kubectl plugin names kubectl", func(t *testing.T) {
		Must(t, Contains(runAs(t, "kubectl-keelson", "status", "--help"), "kubectl keelson status"))
	})
	t.Run("the kubectl plugin completes the names of nodes", func(t *testing.T) {
		node := BareNode(t, c, nil)
		Must(t, Contains(runAs(t, "kubectl_complete-keelson", "topology", ""), node.Name))
	})
}
