package numa

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/report"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

func TestZonesAreReadFromACustomNodeResource(t *testing.T) {
	pod := shapes.Pod("pod", "3")
	zones, err := report.TopologyZonesToNUMANodeMap(cnrZones([]string{"2:8", "10:8", "11:2"}, granted(pod, 0, "3"), granted(pod, 2, "3")))
	if err != nil {
		t.Fatal(err)
	}
	got := map[int]string{}
	for id, zone := range zones {
		got[id] = fmt.Sprint(zone.SocketID, " ", zone.Available.Cpu(), " ", zone.Costs)
	}
	want := map[int]string{2: "0 5 map[2:10 10:12 11:21]", 10: "0 8 map[2:12 10:10 11:21]", 11: "1 0 map[2:21 10:21 11:10]"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("socket, free CPUs and costs (-want +got):\n%s", diff)
	}
}

func TestAMalformedReportIsNeverNoConstraint(t *testing.T) {
	cnr := func(zone string) func(*rig) error {
		return func(r *rig) error {
			report := cnrOf(single, nil)
			report.Status = []byte(`{"topologyZone":[{"type":"Socket","name":"0","children":[` + zone + `]}]}`)
			return r.SetCNR(report)
		}
	}
	edited := func(edit func(*NodeResourceTopology)) func(*rig) error {
		return func(r *rig) error { report := nrtOf(single, "8"); edit(report); return r.SetNRT(report) }
	}
	zones := func(zones ...string) func(*rig) error {
		return func(r *rig) error { return r.SetNRT(nrtOf(single, zones...)) }
	}
	for cause, set := range map[string]func(*rig) error{
		"from 0 to 63":            zones("64:8"),
		"listed twice":            zones("0:8", "0:8"),
		"more cpu is available":   zones("9/8"),
		"negative or too large":   zones("1e30"),
		"unknown topology policy": edited(func(r *NodeResourceTopology) { r.TopologyPolicies[0] = "Strict" }),
		"topologyManagerScope": edited(func(r *NodeResourceTopology) {
			r.Attributes = nrt.AttributeList{{Name: "topologyManagerScope", Value: "Pod"}}
		}),
		"zones: ":                       edited(func(r *NodeResourceTopology) { r.Zones = []byte(`[{"resources":[{"capacity":"1e1.5"}]}]`) }),
		"status: quantities must match": cnr(`{"type":"Numa","name":"0","resources":{"capacity":{"cpu":"1e-999999999"}}}`),
		"zones: quantities must match":  edited(func(r *NodeResourceTopology) { r.Zones = []byte(`[{"resources":[{"capacity":"1e-999999999"}]}]`) }),
		"quantities must match":         cnr(`{"type":"Numa","name":"0","resources":{"capacity":{"cpu":"` + "\u00a0" + `1e-999999999"}}}`),
		"no resources":                  cnr(`{"type":"Numa","name":"0"}, null`),
		"cannot unmarshal":              cnr(`7`),
		"namespace/name/uid":            cnr(`{"type":"Numa","name":"0","allocations":[{"consumer":"pod"}]}`),
		"numa_distance":                 cnr(`{"type":"Numa","name":"0","attributes":[{"name":"numa_distance","value":"near"}]}`),
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t, func(args *settings.NUMA) { args.UnconstrainedNodes = "pool=a" }).report(nrtOf(single, "8"))
			if err := set(r); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("the error is %v", err)
			}
			if err := set(r); err != nil || r.Malformed() != 1 {
				t.Errorf("the second time, the error is %v and %d reports are malformed; want it counted, but not reported again", err, r.Malformed())
			}
			r.refuses(probe("1"), cause)
		})
	}
}

func TestMissingPartsOfAReportDoNotPanic(t *testing.T) {
	r := newRig(t, native)
	report := cnrOf(single, nil)
	report.Status = []byte(`{"topologyPolicy":"none","topologyZone":[null,{"type":"Socket","children":[` +
		`{"type":"Numa","name":"0","allocations":[null,{"consumer":"a/b/c"}]},{"type":"Numa","name":"1","resources":{"allocatable":{"cpu":"4"}}}]}]}`)
	if err := r.SetCNR(report); err != nil {
		t.Fatal(err)
	}
	r.refuses(probe("5"), "zone 0 has 0, zone 1 has 4")
}

func TestANodeWithoutAReportTakesAlignedPodsOnlyIfSelected(t *testing.T) {
	selecting := func(selector string) *rig {
		return newRig(t, func(args *settings.NUMA) { args.UnconstrainedNodes = selector })
	}
	selecting("pool=b").refuses(binding(probe("1"), true), "no topology report")
	r := selecting("pool=a")
	r.bind(binding(shapes.Pod("exclusive", "100"), true))
	r.report(nrtOf(single, "8")).refuses(probe("9"), "cpu")
}

func TestWhichReportIsUsed(t *testing.T) {
	newRig(t, native).report(nrtOf(single, "1")).katalyst(single, []string{"2"}).refuses(probe("9"), "zone 0 has 2")
	newRig(t, native).report(nrtOf(single, "1")).katalyst("none", []string{"2"}).refuses(probe("9"), "zone 0 has 1")
	newRig(t, native).report(nrtOf(single, "1")).katalyst(single, nil).refuses(probe("9"), "zone 0 has 1")
	newRig(t, native).report(nrtOf(single)).katalyst("", []string{"2"}).refuses(probe("9"), "zone 0 has 2")
}

func TestTaintsApplyByQoSLevelAndToleration(t *testing.T) {
	r := newRig(t)
	cnr := cnrOf(single, nil)
	cnr.Spec.Taints = []katalyst.Taint{{Taint: corev1.Taint{Key: "sick", Effect: corev1.TaintEffectNoSchedule}, QoSLevel: consts.QoSLevelReclaimedCores}}
	if err := r.SetCNR(cnr); err != nil {
		t.Fatal(err)
	}
	reclaimed := shapes.Burstable(shapes.Pod("reclaimed", "1"))
	reclaimed.Annotations = map[string]string{consts.PodAnnotationQoSLevelKey: consts.PodAnnotationQoSLevelReclaimedCores}
	tolerant := reclaimed.DeepCopy()
	tolerant.UID = "tolerant"
	tolerant.Spec.Tolerations = []corev1.Toleration{{Key: "sick", Operator: corev1.TolerationOpExists}}
	r.fits(shapes.Burstable(probe("1")))
	r.fits(tolerant)
	r.refuses(reclaimed, "sick:NoSchedule for reclaimed_cores")
	r.RemoveCNR(cnr)
	r.pass(time.Second)
	r.wakeNow()
	if fmt.Sprint(r.woken) != "[reclaimed]" {
		t.Errorf("lifting the taint woke %v", r.woken)
	}
}

func TestKatalystsOlderEffectKeepsOffOnlyReclaimedPods(t *testing.T) {
	r := newRig(t)
	cnr := cnrOf(single, nil)
	cnr.Spec.Taints = []katalyst.Taint{{Taint: corev1.Taint{Key: "sick", Effect: "NoScheduleForReclaimedTasks"}}}
	if err := r.SetCNR(cnr); err != nil {
		t.Fatal(err)
	}
	reclaimed := shapes.Burstable(shapes.Pod("reclaimed", "1"))
	reclaimed.Annotations = map[string]string{consts.PodAnnotationQoSLevelKey: consts.PodAnnotationQoSLevelReclaimedCores}
	r.fits(shapes.Burstable(probe("1")))
	r.refuses(reclaimed, "sick:NoScheduleForReclaimedTasks")
}

func TestPodsSignAlikeOnlyIfNodesTreatThemAlike(t *testing.T) {
	sign := func(pod *corev1.Pod) string {
		fragments, _ := newRig(t).plugin.SignPod(t.Context(), pod)
		return fmt.Sprint(fragments)
	}
	seen := map[string]bool{}
	for _, pod := range []*corev1.Pod{
		probe("2", "4"), probe("4", "2"), probe("init 2", "4"), probe("sidecar 2", "4"), shapes.Burstable(probe("2", "4")),
		binding(probe("2", "4"), false), binding(probe("2", "4"), true),
	} {
		twin := pod.DeepCopy()
		twin.Name, twin.Spec.Containers[0].Name = "twin", "renamed"
		if seen[sign(pod)] || sign(pod) != sign(twin) {
			t.Errorf("%s signs as %s", shapes.Describe(pod), sign(pod))
		}
		seen[sign(pod)] = true
	}
}

func TestQueueingHints(t *testing.T) {
	pod, log := probe("4"), klog.Background()
	for name, tc := range map[string]struct {
		hint     fwk.QueueingHintFn
		old, now *corev1.Pod
		want     fwk.QueueingHint
	}{
		"an aligned pod left":    {afterOtherPodLeft, shapes.Pod("other", "1"), nil, fwk.Queue},
		"an unaligned pod left":  {afterOtherPodLeft, shapes.Burstable(shapes.Pod("other", "1")), nil, fwk.QueueSkip},
		"the pod was resized":    {afterOwnChange, probe("8"), pod, fwk.Queue},
		"its demand is the same": {afterOwnChange, pod, pod, fwk.QueueSkip},
	} {
		if got, err := tc.hint(log, pod, tc.old, tc.now); err != nil || got != tc.want {
			t.Errorf("%s: the hint is %v, %v, want %v", name, got, err, tc.want)
		}
	}
}

func TestADefaultKubeletAlignsNoCPUs(t *testing.T) {
	for _, policy := range []string{"None", single} {
		newRig(t).report(nrtOf(policy, "0/0/8", "0/0/8")).fits(probe("12"))
	}
	// Node Feature Discovery lists CPUs only in a zone that has nothing else.
	r := newRig(t).report(nrtOf(single, "gpu=2", "0/0/8"))
	r.fits(probe("12 gpu=2"))
	r.refuses(probe("12 gpu=3"), "3 example.com/gpu")

	static := func(args *settings.NUMA) { args.Kubelets = []settings.Kubelet{{CPUManagerPolicy: "static"}} }
	newRig(t, static).report(nrtOf(single, "0/0/8", "0/0/8")).refuses(probe("2"), "2 cpu")
}

func TestAnEmptyPolicyOrScopeIsTheDefault(t *testing.T) {
	withAttributes := func(policy, scope string) *rig {
		topology := nrtOf("", "4", "4")
		topology.Attributes = nrt.AttributeList{
			{Name: "topologyManagerPolicy", Value: policy},
			{Name: "topologyManagerScope", Value: scope},
		}
		return newRig(t).report(topology)
	}
	withAttributes("", "").fits(probe("6"))
	withAttributes("single-numa-node", "").fits(probe("4", "4"))
	withAttributes("single-numa-node", "").refuses(probe("6"), "container c0")
}
