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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// bench is one node of a shared sandbox, with a namespace of its own.
type bench struct {
	*testing.T
	c               *Cluster
	node, namespace string
}

func (b bench) submit(name string, containers ...string) *corev1.Pod {
	b.Helper()
	return CreatePod(b.T, b.c, b.namespace, OnNode(b.node, shapes.Pod(name, containers...)))
}

func (b bench) run(name string, containers ...string) *corev1.Pod {
	b.Helper()
	pod := b.submit(name, containers...)
	AwaitPhase(b.T, b.c, pod, corev1.PodRunning)
	return pod
}

func (b bench) set(knob, value string) {
	b.c.Annotate(b.T, Read[corev1.Node](b.T, b.c, "", b.node), knob, value)
}

func (b bench) freezeReports() { b.set(knobs.ReportLag, "24h") }

func (b bench) awaitRunning(want int) {
	b.Helper()
	Eventually(b.T, func() error {
		return Want("running pods", len(b.c.Pods(b.T, b.namespace, client.MatchingFields{"status.phase": "Running"})), want)
	})
}

func placementCases() map[string]func(bench) {
	return map[string]func(bench){
		"with reports frozen, identical pods fill every zone, and a freed place is filled again": func(b bench) {
			b.freezeReports()
			for i := range 7 {
				b.submit(fmt.Sprint("pod-", i), "5")
			}
			b.awaitRunning(6)
			first := b.c.Pods(b.T, b.namespace, client.MatchingFields{"status.phase": "Running"})[0]
			Must(b.T, b.c.Delete(b.Context(), &first))
			Eventually(b.T, Gone(b.T, b.c, &first))
			b.awaitRunning(6)
		},
		"a pod that fits the node but no zone waits and says why": func(b bench) {
			b.run("a", "10")
			second := b.run("b", "9")
			pod := b.submit("waits", "7")
			const why = "cannot align container c0: it needs 7 cpu (zone 0 has 5, zone 1 has 6 free)"
			b.c.AwaitEvent(b.T, b.namespace, "FailedScheduling", why)
			Eventually(b.T, func() error {
				explained, explainErr := b.c.Run(b.T, "explain", "-n", b.namespace, "waits")
				drawn, drawErr := b.c.Run(b.T, "topology", b.node)
				return errors.Join(explainErr, drawErr, Contains(explained, why), Contains(drawn, "████████████████████··········   10 of 15", "9 of 15"))
			})
			b.c.Annotate(b.T, second, knobs.PodState, knobs.Succeeded)
			AwaitPhase(b.T, b.c, pod, corev1.PodRunning)
		},
		"a pod that is safe in only one order is held until the earlier one has started": func(b bench) {
			b.run("a", "9")
			b.run("b", "11")
			b.set(knobs.Paused, "true")
			six := b.submit("six", "6")
			Eventually(b.T, func() error {
				return Want("its node", Read[corev1.Pod](b.T, b.c, b.namespace, six.Name).Spec.NodeName, b.node)
			})
			four := b.submit("four", "4")
			Eventually(b.T, func() error {
				held := Read[corev1.Pod](b.T, b.c, b.namespace, four.Name)
				return errors.Join(Want("its nominated node", held.Status.NominatedNodeName, b.node), Want("its node", held.Spec.NodeName, ""))
			})
			b.set(knobs.Paused, "")
			b.awaitRunning(4)
		},
		"another scheduler's pod is charged to its zone, and the node stays usable": func(b bench) {
			b.freezeReports()
			foreign := OnNode(b.node, shapes.Pod("foreign", "10"))
			foreign.Spec.SchedulerName = corev1.DefaultSchedulerName
			AwaitPhase(b.T, b.c, CreatePod(b.T, b.c, b.namespace, foreign), corev1.PodRunning)
			b.run("ours", "10")
			AwaitUnschedulable(b.T, b.c, b.submit("third", "10"), "zone 0 has 5, zone 1 has 5 free")
		},
		"preemption takes only the victims of one zone": func(b bench) {
			small, large := b.run("small", "4"), b.run("large", "sidecar 4", "7")
			b.urgent("other-zone", "9", corev1.PodRunning)
			b.urgent("urgent", "11", corev1.PodRunning)
			Must(b.T, errors.Join(Gone(b.T, b.c, large)(), Want("whether the small pod stays", Gone(b.T, b.c, small)() != nil, true)))
		},
		"preemption evicts nobody if that would not help": func(b bench) {
			b.urgent("a", "8", corev1.PodRunning)
			b.urgent("b", "8", corev1.PodRunning)
			victim := b.run("victim", "2")
			AwaitUnschedulable(b.T, b.c, b.urgent("urgent", "9", corev1.PodPending), "cannot align", "preemption: 0/")
			Must(b.T, Want("whether the would-be victim stays", Gone(b.T, b.c, victim)() != nil, true))
		},
	}
}

func (b bench) urgent(name, container string, phase corev1.PodPhase) *corev1.Pod {
	b.Helper()
	pod := OnNode(b.node, shapes.Pod(name, container))
	pod.Spec.PriorityClassName = "urgent"
	AwaitPhase(b.T, b.c, CreatePod(b.T, b.c, b.namespace, pod), phase)
	return pod
}

func TestPlacement(t *testing.T) {
	for _, report := range []string{"nrt", "cnr"} {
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
					b := bench{t, c, node, c.Namespace(t)}
					run(b)
					Must(t, Want("rejected pods", len(c.Pods(t, b.namespace, client.MatchingFields{"status.phase": "Failed"})), 0))
				})
			}
		})
	}
}

func TestUnreportedPodsStayChargedAfterARestart(t *testing.T) {
	c := bin.Start(t, "--replicas", "0", "--nodes", "1", "--report-lag", "24h")
	b, first := bench{t, c, "node-0", "default"}, c.Daemon(t)
	b.run("a", "10")
	b.run("b", "10")
	Must(t, first.Stop())
	second := c.Daemon(t)
	AwaitUnschedulable(t, c, b.submit("third", "10"), "zone 0 has 5, zone 1 has 5 free")
	Must(t, Want("fragmented pods", c.Scrape(t, second).Sum("keelson_scheduler_fragmented_pods"), 1))
	b.run("small", "5")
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

	t.Run("a malformed one is named, stops only its node, and recovers", func(t *testing.T) {
		b := bench{t, c, "node-0", c.Namespace(t)}
		pod := b.submit("aligned", "1")
		AwaitUnschedulable(t, c, pod, "report is malformed")
		c.AwaitEvent(t, "default", "MalformedReport", "cannot unmarshal number")
		Must(t, Want("malformed reports", c.Scrape(t, keelson).Sum("keelson_scheduler_malformed_reports"), 1))
		bench{t, c, "node-1", b.namespace}.run("elsewhere", "1")
		AwaitPhase(t, c, CreatePod(t, c, b.namespace, OnNode(b.node, shapes.Burstable(shapes.Pod("unaligned", "1")))), corev1.PodRunning)
		zones, err := json.Marshal(healthy)
		Must(t, err)
		setZones(t, "node-0", zones)
		AwaitPhase(t, c, pod, corev1.PodRunning)
	})

	t.Run("one that misleads us costs one pod, and then the node is left alone", func(t *testing.T) {
		b, inflated := bench{t, c, "node-2", c.Namespace(t)}, slices.Clone(healthy)
		resources := &inflated[0].Children[0].Resources
		(*resources.Allocatable)[corev1.ResourceCPU] = shapes.Pod("", "20").Spec.Containers[0].Resources.Limits[corev1.ResourceCPU]
		zones, err := json.Marshal(inflated)
		Must(t, err)
		setZones(t, b.node, zones)
		AwaitPhase(t, c, b.submit("misled", "20"), corev1.PodFailed)
		Eventually(t, func() error {
			return Want("rejections", c.Scrape(t, keelson).Sum("keelson_scheduler_kubelet_rejections_total", "reason", "TopologyAffinityError"), 1)
		})
		AwaitUnschedulable(t, c, b.submit("next", "20"), "rejected a pod a moment ago")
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
