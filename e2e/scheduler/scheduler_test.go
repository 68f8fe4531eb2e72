package scheduler_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// testNode is one node of a shared sandbox, with a namespace of its own.
type testNode struct {
	*testing.T
	c               *Cluster
	name, namespace string
}

func newTestNode(t *testing.T, c *Cluster, name, namespace string) testNode {
	return testNode{T: t, c: c, name: name, namespace: namespace}
}

func (n testNode) submit(name string, containers ...string) *corev1.Pod {
	n.Helper()
	return CreatePod(n.T, n.c, n.namespace, OnNode(n.name, shapes.Pod(name, containers...)))
}

func (n testNode) run(name string, containers ...string) *corev1.Pod {
	n.Helper()
	pod := n.submit(name, containers...)
	AwaitPhase(n.T, n.c, pod, corev1.PodRunning)
	return pod
}

func (n testNode) set(knob, value string) {
	n.c.Annotate(n.T, Read[corev1.Node](n.T, n.c, "", n.name), knob, value)
}

func (n testNode) freezeReports() { n.set(knobs.ReportLag, "24h") }

func (n testNode) awaitRunning(want int) {
	n.Helper()
	Eventually(n.T, func() error {
		return Want("running pods", len(n.c.Pods(n.T, n.namespace, client.MatchingFields{"status.phase": "Running"})), want)
	})
}

// awaitOutput runs a keelson command until it prints all of the parts.
func (n testNode) awaitOutput(args []string, parts ...string) {
	n.Helper()
	Eventually(n.T, func() error {
		output, err := n.c.Run(n.T, args...)
		if err != nil {
			return err
		}
		return Contains(output, parts...)
	})
}

func placementCases() map[string]func(testNode) {
	return map[string]func(testNode){
		"with reports frozen, identical pods fill every zone, and a freed place is filled again": func(n testNode) {
			n.freezeReports()
			for i := range 7 {
				n.submit(fmt.Sprint("pod-", i), "5")
			}
			n.awaitRunning(6)
			first := n.c.Pods(n.T, n.namespace, client.MatchingFields{"status.phase": "Running"})[0]
			Must(n.T, n.c.Delete(n.Context(), &first))
			Eventually(n.T, Gone(n.T, n.c, &first))
			n.awaitRunning(6)
		},
		"a pod that fits the node but no zone says why, and waits until a zone has room": func(n testNode) {
			n.run("a", "10")
			second := n.run("b", "9")
			pod := n.submit("waits", "7")
			const why = "cannot align container c0: it needs 7 cpu (zone 0 has 5, zone 1 has 6 free)"
			n.c.AwaitEvent(n.T, n.namespace, "FailedScheduling", why)
			n.awaitOutput([]string{"explain", "-n", n.namespace, "waits"}, why)
			n.awaitOutput([]string{"topology", n.name}, "████████████████████··········   10 of 15", "9 of 15")
			n.awaitOutput([]string{"topology", n.name}, "pods in zone 0: "+n.namespace+"/a")
			n.c.Annotate(n.T, second, knobs.PodState, knobs.Succeeded)
			AwaitPhase(n.T, n.c, pod, corev1.PodRunning)
		},
		"a pod that is safe in only one order is held until the earlier one has started": func(n testNode) {
			n.run("a", "9")
			n.run("b", "11")
			n.set(knobs.Paused, "true")
			six := n.submit("six", "6")
			Eventually(n.T, func() error {
				return Want("its node", Read[corev1.Pod](n.T, n.c, n.namespace, six.Name).Spec.NodeName, n.name)
			})
			four := n.submit("four", "4")
			Eventually(n.T, func() error {
				held := Read[corev1.Pod](n.T, n.c, n.namespace, four.Name)
				return errors.Join(Want("its nominated node", held.Status.NominatedNodeName, n.name), Want("its node", held.Spec.NodeName, ""))
			})
			n.set(knobs.Paused, "")
			n.awaitRunning(4)
		},
		"another scheduler's pod is charged to its zone, and the node stays usable": func(n testNode) {
			n.freezeReports()
			foreign := OnNode(n.name, shapes.Pod("foreign", "10"))
			foreign.Spec.SchedulerName = corev1.DefaultSchedulerName
			AwaitPhase(n.T, n.c, CreatePod(n.T, n.c, n.namespace, foreign), corev1.PodRunning)
			n.run("ours", "10")
			AwaitUnschedulable(n.T, n.c, n.submit("third", "10"), "zone 0 has 5, zone 1 has 5 free")
		},
		"preemption takes only the victims of one zone": func(n testNode) {
			small := n.run("small", "4")
			large := n.run("large", "sidecar 4", "7")
			n.urgent("other-zone", "9", corev1.PodRunning)
			n.urgent("urgent", "11", corev1.PodRunning)
			Must(n.T, Gone(n.T, n.c, large)())
			Must(n.T, Want("whether the small pod stays", Gone(n.T, n.c, small)() != nil, true))
		},
		"preemption evicts nobody if that would not help": func(n testNode) {
			n.urgent("a", "8", corev1.PodRunning)
			n.urgent("b", "8", corev1.PodRunning)
			victim := n.run("victim", "2")
			AwaitUnschedulable(n.T, n.c, n.urgent("urgent", "9", corev1.PodPending), "cannot align", "preemption: 0/")
			Must(n.T, Want("whether the would-be victim stays", Gone(n.T, n.c, victim)() != nil, true))
		},
	}
}

func (n testNode) urgent(name, container string, phase corev1.PodPhase) *corev1.Pod {
	n.Helper()
	pod := OnNode(n.name, shapes.Pod(name, container))
	pod.Spec.PriorityClassName = "urgent"
	AwaitPhase(n.T, n.c, CreatePod(n.T, n.c, n.namespace, pod), phase)
	return pod
}

func TestPlacement(t *testing.T) {
	for _, report := range []string{"keelson", "nrt", "cnr"} {
		t.Run(report, func(t *testing.T) {
			cases := placementCases()
			c := bin.Start(t, "--report", report, "--report-lag", "500ms", "--nodes", fmt.Sprint(len(cases)))
			Must(t, c.Create(t.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 100}))
			nodes := 0
			for name, run := range cases {
				node := fmt.Sprint("node-", nodes)
				nodes++
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					n := newTestNode(t, c, node, c.Namespace(t))
					run(n)
					Must(t, Want("rejected pods", len(c.Pods(t, n.namespace, client.MatchingFields{"status.phase": "Failed"})), 0))
				})
			}
		})
	}
}

func TestUnreportedPodsStayChargedAfterARestart(t *testing.T) {
	c := bin.Start(t, "--replicas", "0", "--nodes", "1", "--report-lag", "24h")
	n := newTestNode(t, c, "node-0", "default")
	first := c.Daemon(t)
	n.run("a", "10")
	n.run("b", "10")
	Must(t, first.Stop())
	second := c.Daemon(t)
	AwaitUnschedulable(t, c, n.submit("third", "10"), "zone 0 has 5, zone 1 has 5 free")
	Must(t, Want("fragmented pods", c.Scrape(t, second).Sum("keelson_scheduler_fragmented_pods"), 1))
	n.run("small", "5")
}

func TestBadReports(t *testing.T) {
	c := bin.Start(t, "--replicas", "0", "--nodes", "3", "--report", "cnr", "--report-lag", "24h")
	setZones := func(t *testing.T, node string, zones []byte) {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"topologyZone":%s}}`, zones))
		Must(t, c.Status().Patch(t.Context(), cnrStub(node), patch))
	}
	healthy := Read[katalyst.CustomNodeResource](t, c, "", "node-0").Status.TopologyZone
	// The CRD does not check children, and a typed informer could not list this.
	setZones(t, "node-0", []byte(`[{"type":"Socket","name":"0","children":[{"type":"Numa","name":0}]}]`))
	keelson := c.Daemon(t)

	namespace := c.Namespace(t)
	waiting := newTestNode(t, c, "node-0", namespace).submit("aligned", "1")

	t.Run("a malformed one keeps aligned pods off its node", func(t *testing.T) {
		AwaitUnschedulable(t, c, waiting, "report is malformed")
	})
	t.Run("it is named in an Event and counted", func(t *testing.T) {
		c.AwaitEvent(t, "default", "MalformedReport", "cannot unmarshal number")
		Must(t, Want("malformed reports", c.Scrape(t, keelson).Sum("keelson_scheduler_malformed_reports"), 1))
	})
	t.Run("other nodes still take aligned pods", func(t *testing.T) {
		newTestNode(t, c, "node-1", namespace).run("elsewhere", "1")
	})
	t.Run("its node still takes other pods", func(t *testing.T) {
		unaligned := OnNode("node-0", shapes.Burstable(shapes.Pod("unaligned", "1")))
		AwaitPhase(t, c, CreatePod(t, c, namespace, unaligned), corev1.PodRunning)
	})
	t.Run("once it is mended, the waiting pod runs", func(t *testing.T) {
		zones, err := json.Marshal(healthy)
		Must(t, err)
		setZones(t, "node-0", zones)
		AwaitPhase(t, c, waiting, corev1.PodRunning)
	})

	t.Run("one that misleads us costs one pod, and then the node is left alone", func(t *testing.T) {
		n := newTestNode(t, c, "node-2", c.Namespace(t))
		inflated := slices.Clone(healthy)
		resources := &inflated[0].Children[0].Resources
		(*resources.Allocatable)[corev1.ResourceCPU] = resource.MustParse("20")
		zones, err := json.Marshal(inflated)
		Must(t, err)
		setZones(t, n.name, zones)
		AwaitPhase(t, c, n.submit("misled", "20"), corev1.PodFailed)
		Eventually(t, func() error {
			return Want("rejections", c.Scrape(t, keelson).Sum("keelson_scheduler_kubelet_rejections_total", "reason", "TopologyAffinityError"), 1)
		})
		AwaitUnschedulable(t, c, n.submit("next", "20"), "rejected a pod a moment ago")
	})
}

func cnrStub(name string) client.Object {
	stub := &unstructured.Unstructured{}
	stub.SetGroupVersionKind(katalyst.SchemeGroupVersion.WithKind("CustomNodeResource"))
	stub.SetName(name)
	return stub
}

func TestAProfileWrittenForKatalystWorks(t *testing.T) {
	c := bin.Start(t, "--nodes", "3", "--config", ConfigFile(t, `modules:
  scheduler:
    profiles:
      - schedulerName: katalyst-scheduler
        plugins:
          queueSort: {enabled: [{name: PrioritySort}]}
          filter: {enabled: [{name: NodeResourceTopology}]}
          score: {enabled: [{name: NodeResourceTopology, weight: 4}], disabled: [{name: "*"}]}
          reserve: {enabled: [{name: NodeResourceTopology}]}
        pluginConfig:
          - name: NodeResourceTopology
            args: {resourcePluginPolicy: native, alignedResources: [cpu, memory], scoringStrategy: {type: MostAllocated, resources: [{name: cpu, weight: 2}]}}
          - {name: PodTopologySpread, args: {defaultingType: System}}`))
	var nodes []string
	for i := range 3 {
		pod := shapes.Pod(fmt.Sprint("pod-", i), "4")
		pod.Spec.SchedulerName = "katalyst-scheduler"
		AwaitPhase(t, c, CreatePod(t, c, "default", pod), corev1.PodRunning)
		nodes = append(nodes, pod.Spec.NodeName)
	}
	Must(t, Want("the number of nodes that MostAllocated uses", len(slices.Compact(nodes)), 1))
}
