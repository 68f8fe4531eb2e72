package numa

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

const (
	testNode   = "node"
	single     = "SingleNUMANodeContainerLevel"
	singlePod  = "SingleNUMANodePodLevel"
	restricted = "RestrictedContainerLevel"
	numeric    = "NumericContainerLevel"
)

// rig is the plugin with one node.
type rig struct {
	*testing.T
	*Tracker
	plugin *TopologyMatch
	clock  *clocktesting.FakeClock
	woken  []string
	// info is the node as kube-scheduler has it.
	info fwk.NodeInfo
}

func newRig(t *testing.T, edits ...func(*settings.NUMA)) *rig {
	args := settings.Default().NUMA
	for _, edit := range edits {
		edit(&args)
	}
	r := &rig{T: t, info: nodeInfo(), clock: clocktesting.NewFakeClock(time.Unix(1e9, 0))}
	tracker, err := NewTracker(args, r.clock)
	if err != nil {
		t.Fatal(err)
	}
	r.Tracker = tracker
	r.plugin = New(r.Tracker, args.ScoringStrategy, r)
	r.SetNode(nodeInfo().Node())
	r.MarkSynced()
	return r
}

func native(args *settings.NUMA) { args.ResourcePluginPolicy = settings.PolicyNative }

// restarted is a new scheduler that finds the given pods bound.
func restarted(t *testing.T, setReport func(*rig), pods ...*corev1.Pod) *rig {
	r := newRig(t, native)
	r.Ledger = ledger.New(r.clock)
	setReport(r)
	for _, pod := range pods {
		r.SetPod(pod)
	}
	r.MarkSynced()
	return r
}

func (r *rig) Activate(_ klog.Logger, pods map[string]*corev1.Pod) {
	for _, pod := range pods {
		r.woken = append(r.woken, pod.Name)
	}
}

func (r *rig) wakeNow() { r.wake(klog.Background()) }

func nodeInfo() fwk.NodeInfo {
	info := framework.NewNodeInfo()
	info.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: testNode, Labels: map[string]string{"pool": "a"}}})
	return info
}

// parseZone reads "[id:]free[/allocatable[/capacity]] [name=free[/allocatable]] ...". CPUs come first.
func parseZone(index int, text string) (id string, free, allocatable, capacity corev1.ResourceList) {
	id = fmt.Sprint(index)
	free, allocatable, capacity = corev1.ResourceList{}, corev1.ResourceList{}, corev1.ResourceList{}
	if given, rest, ok := strings.Cut(text, ":"); ok {
		id, text = given, rest
	}
	for word := range strings.FieldsSeq(text) {
		name := corev1.ResourceCPU
		if key, value, ok := strings.Cut(word, "="); ok {
			name = corev1.ResourceName(key)
			word = value
			if key == "gpu" || key == "nic" {
				name = "example.com/" + name
			}
		}
		amounts := strings.Split(word, "/")
		for i, list := range []corev1.ResourceList{free, allocatable, capacity} {
			list[name] = resource.MustParse(amounts[min(i, len(amounts)-1)])
		}
	}
	return id, free, allocatable, capacity
}

func nrtOf(policy string, zones ...string) *NodeResourceTopology {
	var list nrt.ZoneList
	for i, text := range zones {
		id, free, allocatable, capacity := parseZone(i, text)
		zone := nrt.Zone{Name: "node-" + id, Type: "Node"}
		for _, name := range slices.Sorted(maps.Keys(free)) {
			zone.Resources = append(zone.Resources, nrt.ResourceInfo{Name: string(name), Available: free[name], Allocatable: allocatable[name], Capacity: capacity[name]})
		}
		list = append(list, zone)
	}
	data, _ := json.Marshal(list)
	return &NodeResourceTopology{ObjectMeta: metav1.ObjectMeta{Name: testNode}, TopologyPolicies: []string{policy}, Zones: data}
}

func fingerprinted(report *NodeResourceTopology, pods ...*corev1.Pod) *NodeResourceTopology {
	var names []types.NamespacedName
	for _, pod := range pods {
		names = append(names, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
	}
	report.Attributes = append(report.Attributes, nrt.AttributeInfo{Name: "nodeTopologyPodsFingerprint", Value: ledger.Fingerprint(names)})
	return report
}

func (r *rig) report(report *NodeResourceTopology) *rig {
	r.Helper()
	if err := r.SetNRT(report); err != nil {
		r.Fatal(err)
	}
	return r
}

// grant is what a CustomNodeResource lists for a pod in one zone.
type grant struct {
	pod     *corev1.Pod
	zone    int
	amounts string
}

func granted(pod *corev1.Pod, zone int, amounts string) grant {
	return grant{pod: pod, zone: zone, amounts: amounts}
}

// cnrZones puts two zones on each socket, and makes those the closest.
func cnrZones(zones []string, grants ...grant) (sockets []*katalyst.TopologyZone) {
	for i, text := range zones {
		id, _, allocatable, capacity := parseZone(i, text)
		var distances []string
		for other := range zones {
			distance := "21"
			if other/2 == i/2 {
				distance = "12"
			}
			distances = append(distances, distance)
		}
		distances[i] = "10"
		zone := &katalyst.TopologyZone{
			Type: katalyst.TopologyTypeNuma, Name: id, Resources: katalyst.Resources{Allocatable: &allocatable, Capacity: &capacity},
			Attributes: []katalyst.Attribute{{Name: "numa_distance", Value: strings.Join(distances, ",")}},
		}
		for _, g := range grants {
			if _, amounts, _, _ := parseZone(0, g.amounts); g.zone == i {
				zone.Allocations = append(zone.Allocations, &katalyst.Allocation{Consumer: g.pod.Namespace + "/" + g.pod.Name + "/" + string(g.pod.UID), Requests: &amounts})
			}
		}
		sockets = append(sockets, &katalyst.TopologyZone{Type: katalyst.TopologyTypeSocket, Name: fmt.Sprint(i / 2), Children: []*katalyst.TopologyZone{zone}})
	}
	return sockets
}

func cnrOf(policy string, zones []string, grants ...grant) *nodes.CustomNodeResource {
	data, _ := json.Marshal(katalyst.CustomNodeResourceStatus{TopologyPolicy: katalyst.TopologyPolicy(policy), TopologyZone: cnrZones(zones, grants...)})
	return &nodes.CustomNodeResource{ObjectMeta: metav1.ObjectMeta{Name: testNode}, Status: data}
}

func (r *rig) katalyst(policy string, zones []string, grants ...grant) *rig {
	r.Helper()
	if err := r.SetCNR(cnrOf(policy, zones, grants...)); err != nil {
		r.Fatal(err)
	}
	return r
}

func binding(pod *corev1.Pod, exclusive bool) *corev1.Pod {
	pod.Annotations = map[string]string{
		consts.PodAnnotationQoSLevelKey:          consts.PodAnnotationQoSLevelDedicatedCores,
		consts.PodAnnotationMemoryEnhancementKey: fmt.Sprintf(`{"numa_binding":"true","numa_exclusive":"%t"}`, exclusive),
	}
	return pod
}

func probe(containers ...string) *corev1.Pod { return shapes.Pod("probe", containers...) }

// filter runs a scheduling cycle up to Filter, and applies what preemption or nomination would suppose.
func (r *rig) filter(pod *corev1.Pod, suppose ...func(fwk.CycleState)) (fwk.CycleState, *fwk.Status) {
	cycle := framework.NewCycleState()
	_, status := r.plugin.PreFilter(r.Context(), cycle, pod, nil)
	if status.IsSkip() {
		return cycle, nil
	}
	if !status.IsSuccess() {
		return cycle, status
	}
	supposed := cycle.Clone()
	for _, change := range suppose {
		change(supposed)
	}
	return cycle, r.plugin.Filter(r.Context(), supposed, pod, r.info)
}

func (r *rig) evicting(pod *corev1.Pod) func(fwk.CycleState) {
	return func(cycle fwk.CycleState) {
		r.plugin.RemovePod(r.Context(), cycle, nil, &framework.PodInfo{Pod: pod}, nil)
	}
}

func (r *rig) adding(pod *corev1.Pod) func(fwk.CycleState) {
	return func(cycle fwk.CycleState) {
		r.plugin.AddPod(r.Context(), cycle, nil, &framework.PodInfo{Pod: pod}, nil)
	}
}

func (r *rig) fits(pod *corev1.Pod, suppose ...func(fwk.CycleState)) {
	r.Helper()
	if _, status := r.filter(pod, suppose...); !status.IsSuccess() {
		r.Fatalf("%s is refused: %s", shapes.Describe(pod), status.Message())
	}
}

func (r *rig) refuses(pod *corev1.Pod, why string, suppose ...func(fwk.CycleState)) *fwk.Status {
	r.Helper()
	_, status := r.filter(pod, suppose...)
	if !status.IsRejected() || !strings.Contains(status.Message(), why) {
		r.Fatalf("%s gets %s %q, want a refusal that says %q", shapes.Describe(pod), status.Code(), status.Message(), why)
	}
	return status
}

func (r *rig) reserve(pod *corev1.Pod) fwk.CycleState {
	r.Helper()
	cycle, status := r.filter(pod)
	if status.IsSuccess() {
		status = r.plugin.Reserve(r.Context(), cycle, pod, testNode)
	}
	if !status.IsSuccess() {
		r.Fatalf("%s is refused: %s", shapes.Describe(pod), status.Message())
	}
	return cycle
}

// bind schedules a pod, which the kubelet has yet to start.
func (r *rig) bind(pod *corev1.Pod) *corev1.Pod {
	r.Helper()
	if dataOf(r.reserve(pod)).bindGate != nil {
		r.Fatalf("the bind of %s is held", pod.Name)
	}
	return r.land(pod)
}

// land is a bind by anyone.
func (r *rig) land(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.NodeName = testNode
	r.SetPod(pod)
	return pod
}

func (r *rig) start(pod *corev1.Pod) *corev1.Pod {
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.NewTime(r.clock.Now()))}
	return r.land(pod)
}

func (r *rig) delete(pod *corev1.Pod) {
	pod.DeletionTimestamp = new(metav1.NewTime(r.clock.Now()))
	r.RemovePod(pod)
}

func (r *rig) pass(d time.Duration) {
	r.clock.Step(d)
	r.Sweep()
}

func (r *rig) score(pod *corev1.Pod) int64 {
	r.Helper()
	r.fits(pod)
	cycle, _ := r.filter(pod)
	score, _ := r.plugin.Score(r.Context(), cycle, pod, nodeInfo())
	return score
}
