package platform_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func awaitOutput(t *testing.T, c *Cluster, command string, parts ...string) {
	t.Helper()
	Eventually(t, func() error {
		out, _ := c.Run(t, strings.Fields(command)...)
		return Contains(out, parts...)
	})
}

func setCordon(t *testing.T, c *Cluster, cordoned bool, nodes ...string) {
	for _, name := range nodes {
		c.Merge(t, Read[corev1.Node](t, c, "", name), `{"spec":{"unschedulable":%t}}`, cordoned)
	}
}

func evict(t *testing.T, c *Cluster, pod *corev1.Pod) error {
	return c.SubResource("eviction").Create(t.Context(), pod, &policyv1.Eviction{})
}

func TestANodeIsShownWholeAndNotDeletedWithData(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "3", "--report-lag", "0s", "--config", ConfigFile(t, twoAgents))
	c.ApplyAll(t, Example(t, "lifecycle.yaml", "default")[0])
	s := shuffletest.NewService(t, c).Apply().Settle()
	server := s.Hold(0, "nightly-job")
	node := server.Spec.NodeName
	cluster, _ := raytest.CreateCluster(t, c, metav1.NamespaceDefault)
	head := shapes.Pod("head", "2")
	head.Labels = map[string]string{"ray.io/cluster": cluster.Name, "ray.io/node-type": "head"}
	head.Spec.NodeName = node
	AwaitPhase(t, c, CreatePod(t, c, cluster.Namespace, head), corev1.PodRunning)

	Step(t, "delete stops for a shuffle server", func(t *testing.T) {
		out, err := c.Run(t, "nodes", "delete", node)
		Must(t, errors.Join(Want("its success", err == nil, false), Contains(out, server.Name, "--force")))
		Read[corev1.Node](t, c, "", node)
	})
	Step(t, "plan-drain names the app and the head, and an eviction does wait", func(t *testing.T) {
		s.In(t).AwaitRetryLater(func() error { return s.Evict(server) }, "")
		awaitOutput(t, c, "nodes plan-drain "+node, "nightly-job; they must end first", "the head of RayCluster default/"+cluster.Name+" dies")
	})
	Step(t, "describe has a part from each module", func(t *testing.T) {
		breakExampleAgent(t, c, node)
		awaitOutput(t, c, "nodes describe "+node, "agent a is unhealthy", "keelson's taints", "pods in zone 0: default/head",
			"holds 1 app(s)", "has been draining", "the head of RayCluster", "waits: shuffle server")
	})
	Step(t, "a server that does not answer blocks, and needs attention", func(t *testing.T) {
		s.In(t).SetState(server, knobs.Unreachable)
		awaitOutput(t, c, "nodes plan-drain "+node, "blocks", "does not answer")
		awaitOutput(t, c, "status", "! "+server.Namespace+"/"+server.Name+" has been draining")
	})
	Step(t, "delete obeys --force", func(t *testing.T) {
		_, err := c.Run(t, "nodes", "delete", node, "--force")
		Must(t, err)
		Eventually(t, Gone(t, c, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}))
	})
}

// Each of the three nodes has two zones of 15 CPUs.
func TestPlanDrainSaysWhatTheDrainThenDoes(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "3", "--report", "keelson", "--report-lag", "0s")
	nodes := []string{"node-0", "node-1", "node-2"}
	podsOf := func(app string) []corev1.Pod {
		return c.Pods(t, metav1.NamespaceDefault, client.MatchingLabels{"app": app})
	}
	awaitRunning := func(app string, want int) {
		Eventually(t, func() error {
			running := c.Pods(t, metav1.NamespaceDefault, client.MatchingLabels{"app": app}, client.MatchingFields{"status.phase": "Running"})
			return Want("the running pods of "+app, len(running), want)
		})
	}
	// The scheduler hears of nodes and of pods apart. The message of a pod that fits nowhere shows what it has heard.
	awaitCordons := func(count int) {
		Eventually(t, func() error {
			probe := CreatePod(t, c, metav1.NamespaceDefault, shapes.Pod(string(uuid.NewUUID()), "200"))
			AwaitUnschedulable(t, c, probe, "nodes are available")
			why := WhyPending(Read[corev1.Pod](t, c, probe.Namespace, probe.Name))
			return errors.Join(c.Delete(t.Context(), probe), Contains(why, fmt.Sprint(count, " node(s) were unschedulable")))
		})
	}
	setCordon(t, c, true, nodes...)
	awaitCordons(3)
	for i, app := range []struct {
		name           string
		replicas, cpus int
	}{{"large", 1, 12}, {"small", 1, 3}, {"guarded", 2, 9}} {
		c.ApplyAll(t, FromYAML(t, metav1.NamespaceDefault, fmt.Sprintf(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: %[1]s},
  spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}},
    spec: {schedulerName: keelson, containers: [{name: app, image: app, resources: {limits: {cpu: %[3]d, memory: 1Gi}}}]}}}}`,
			app.name, app.replicas, app.cpus)))
		setCordon(t, c, false, nodes[i])
		awaitRunning(app.name, app.replicas)
		setCordon(t, c, true, nodes[i])
		awaitCordons(3)
	}
	setCordon(t, c, false, nodes...)
	c.ApplyAll(t, FromYAML(t, metav1.NamespaceDefault, `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guarded},
  spec: {minAvailable: 2, selector: {matchLabels: {app: guarded}}}}`))

	Step(t, "a budget blocks", func(t *testing.T) {
		awaitOutput(t, c, "nodes plan-drain node-2", "blocks", "default/guarded allows no eviction now, with 2 pod(s) healthy")
		Must(t, Refused(evict(t, c, &podsOf("guarded")[0]), "disruption budget"))
	})
	Step(t, "the cheapest node of a pool is first", func(t *testing.T) {
		out, err := c.Run(t, "nodes", "plan-drain", "--selector", "kubernetes.io/hostname!=node-0", "--output", "json")
		var plan struct{ Nodes []struct{ Node string } }
		Must(t, errors.Join(err, json.Unmarshal([]byte(out), &plan)))
		Must(t, Want("the order", fmt.Sprint(plan.Nodes), "[{node-1} {node-2}]"))
	})
	Step(t, "of two nodes' pods, one fits the zones of the third and one only its totals", func(t *testing.T) {
		awaitOutput(t, c, "nodes plan-drain node-0", "1 pinned pod(s) fit the zones of other nodes")
		large, small := podsOf("large")[0], podsOf("small")[0]
		awaitOutput(t, c, "nodes plan-drain node-0 node-1", "1 pod(s) would find no node: default/"+large.Name, "1 pinned pod(s) fit")

		setCordon(t, c, true, "node-0", "node-1")
		awaitCordons(2)
		for _, pod := range []*corev1.Pod{&large, &small} {
			Must(t, evict(t, c, pod))
			Eventually(t, Gone(t, c, pod))
		}
		awaitRunning("small", 1)
		Eventually(t, func() error { return Want("the replacements", len(podsOf("large")), 1) })
		AwaitUnschedulable(t, c, &podsOf("large")[0], "nodes are available")
	})
}
