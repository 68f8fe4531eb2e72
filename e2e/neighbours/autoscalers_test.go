//go:build neighbours

package neighbours_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/scheduler/schedulertest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/scaleup"
)

// startEmptyCluster has no nodes. The sandbox gives each that an autoscaler creates two zones of 15 CPUs.
func startEmptyCluster(t *testing.T) *Cluster {
	c := bin.Start(t, "--nodes", "0", "--replicas", "0", "--report", "keelson")
	schedulertest.AllowScaleUp(t, c)
	c.Daemon(t, "--config", ConfigFile(t, "modules: {scheduler: {scaleUp: {enabled: true, after: 20s}}}"))
	return c
}

func nodeNames(t *testing.T, c *Cluster) sets.Set[string] {
	var nodes corev1.NodeList
	Must(t, c.List(t.Context(), &nodes))
	names := sets.New[string]()
	for _, node := range nodes.Items {
		names.Insert(node.Name)
	}
	return names
}

// runKarpenter returns its NodePool.
func runKarpenter(t *testing.T, c *Cluster, program string) *unstructured.Unstructured {
	installCRDs(t, c, fromEnvironment(t, "KARPENTER_CRDS"))
	types := writeFile(t, t.TempDir(), "types.json", []byte(`[{"name": "two-zones", "architecture": "amd64", "operatingSystems": ["linux"],
  "resources": {"cpu": "30", "memory": "60Gi", "ephemeral-storage": "100Gi", "pods": "110"},
  "offerings": [{"Price": 1, "Available": true, "Requirements": [
    {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
    {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["test-zone-a"]}]}]}]`))
	pool := FromYAML(t, "", `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool}, spec: {
  disruption: {consolidateAfter: Never, budgets: [{nodes: "100%"}]},
  template: {spec: {requirements: [], nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: class}}}}}`)
	c.ApplyAll(t, FromYAML(t, "", `{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: class}}`), pool)
	run(t, c, nil, program, "--disable-leader-election", "--instance-types-file-path", types, "--metrics-port=18080", "--health-probe-port=18081")
	return pool
}

func runClusterAutoscaler(t *testing.T, c *Cluster, program string) {
	for name, data := range map[string]map[string]string{
		"kwok-provider-config": {"config": `apiVersion: v1alpha1
readNodesFrom: configmap
nodegroups: {fromNodeLabelKey: pool}
nodes: {skipTaint: true}
configmap: {name: templates}`},
		"templates": {"templates": `apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: template, labels: {pool: pool, kubernetes.io/os: linux, kubernetes.io/hostname: template}, annotations: {a: b}}
  status:
    capacity: {cpu: "30", memory: 60Gi, pods: "110"}
    allocatable: {cpu: "30", memory: 60Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]`},
	} {
		Must(t, c.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}, Data: data}))
	}
	run(t, c, []string{"KWOK_PROVIDER_MODE=local", "POD_NAMESPACE=" + metav1.NamespaceSystem}, program, "--kubeconfig", c.Kubeconfig,
		"--cloud-provider=kwok", "--leader-elect=false", "--scan-interval=1s", "--scale-down-enabled=false", "--address=127.0.0.1:18085")
}

func TestAFragmentedPodGetsExactlyOneNewNode(t *testing.T) {
	for name, start := range map[string]func(*testing.T, *Cluster, string){
		"KARPENTER":          func(t *testing.T, c *Cluster, program string) { runKarpenter(t, c, program) },
		"CLUSTER_AUTOSCALER": runClusterAutoscaler,
	} {
		t.Run(name, func(t *testing.T) {
			program := fromEnvironment(t, name)
			c := startEmptyCluster(t)
			start(t, c, program)
			create := func(name, cpus string) *corev1.Pod { return CreatePod(t, c, "default", shapes.Pod(name, cpus)) }
			for _, name := range []string{"a", "b"} {
				AwaitPhase(t, c, create(name, "9"), corev1.PodRunning)
			}
			before := nodeNames(t, c)
			Must(t, Want("the nodes", len(before), 1))

			fragmented := create("fragmented", "10")
			Eventually(t, func() error {
				nodes := nodeNames(t, c)
				if len(c.Pods(t, "keelson-system", client.HasLabels{scaleup.PlaceholderLabel})) > 0 {
					return nil
				}
				Must(t, Want("the nodes before keelson has asked for one", len(nodes), 1))
				return errors.New("there is no placeholder")
			})
			asked := time.Now()
			AwaitPhase(t, c, fragmented, corev1.PodRunning)
			t.Logf("The pod ran %s after keelson asked", time.Since(asked).Round(100*time.Millisecond))
			Must(t, Want("whether it is on the old node", before.Has(fragmented.Spec.NodeName), false))

			// The autoscaler adds a node for this pod by itself. By then it would have added any second one for the first.
			AwaitPhase(t, c, CreatePod(t, c, "default", shapes.Pod("marker", "15", "14")), corev1.PodRunning)
			Must(t, Want("the nodes", len(nodeNames(t, c)), 3))
			Must(t, Want("the placeholders", len(c.Pods(t, "keelson-system")), 0))
		})
	}
}

func TestKarpenterReplacesADriftedPoolOfServersAndNoAppIsLost(t *testing.T) {
	for name, cpus := range map[string]int{"one server on each node": 20, "two servers on each node": 12} {
		t.Run(name, func(t *testing.T) {
			program := fromEnvironment(t, "KARPENTER")
			c := startEmptyCluster(t)
			pool := runKarpenter(t, c, program)
			s := shuffletest.NewService(t, c)
			s.Edit(fmt.Sprintf(`{shuffleServer: {replicas: 4, resources: {requests: {cpu: %d}}}}`, cpus)).Apply()
			Within(t, 3*time.Minute, s.AtRest)
			old := nodeNames(t, c)

			c.Merge(t, pool, `{"spec":{"template":{"metadata":{"labels":{"patched":"yes"}}}}}`)
			drifted := time.Now()
			// Some app always runs, each for a few seconds, wherever a coordinator puts it.
			type app struct {
				name  string
				began time.Time
			}
			var running []app
			apps := 0
			Within(t, 10*time.Minute, func() error {
				coordinators := c.Pods(t, s.Namespace, client.MatchingLabels{"app": "rss-coordinator-demo-0"}, client.MatchingFields{"status.phase": "Running"})
				for _, coordinator := range coordinators {
					running = slices.DeleteFunc(running, func(a app) bool {
						return time.Since(a.began) > 5*time.Second && standin.EndApp(t.Context(), &coordinator, a.name) == nil
					})
					name := fmt.Sprint("app-", apps)
					if _, err := standin.StartApp(t.Context(), &coordinator, name); err == nil {
						running = append(running, app{name: name, began: time.Now()})
						apps++
					}
				}
				Must(t, Want("lost data", fmt.Sprint(s.LostData()), "[]"))
				return errors.Join(Want("the old nodes that are left", len(nodeNames(t, c).Intersection(old)), 0), s.AtRest())
			})
			t.Logf("%d nodes were replaced in %s, while %d apps ran", len(old), time.Since(drifted).Round(time.Second), apps)
			Must(t, Want("whether apps ran", apps > 20, true))
		})
	}
}
