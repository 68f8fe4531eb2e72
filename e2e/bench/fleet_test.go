package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// reportsPerAdmission is about how many Node Feature Discovery writes. Some are half done, and the rest repeat each other.
const reportsPerAdmission = 5

// node stands in for a kubelet and its exporter. The verdicts are those of the kubelet's own managers.
type node struct {
	name string
	// stored is the metadata of its report, as the API server made it.
	stored metav1.ObjectMeta

	mu       sync.Mutex
	machine  *machine.Machine
	exporter *machine.NFD
	// arrivals are the admitted pods that the node did not start with.
	arrivals []types.UID
	rejected int
}

// hardwareOf gives, in every ten nodes, five of the usual size, two of half that, two of twice that, and one with GPUs.
func hardwareOf(index int) (spec machine.Spec, taints []corev1.Taint) {
	spec = machine.Standard("single-numa-node", "container")
	zone := spec.Zones[0]
	switch index % 10 {
	case 5, 6:
		zone.CPUs /= 2
		zone.Memory /= 2
		spec.Zones = []machine.Zone{zone, zone}
	case 7, 8:
		spec.Zones = []machine.Zone{zone, zone, zone, zone}
	case 9:
		zone.Devices = machine.Amounts{shapes.GPU: 4}
		spec.Zones = []machine.Zone{zone, zone}
		taints = []corev1.Taint{{Key: string(shapes.GPU), Effect: corev1.TaintEffectNoSchedule}}
	}
	return spec, taints
}

// addNode makes a node, its pods and its report. Up to four of the pods are aligned, and two on average.
func (c *cluster) addNode(index int) (*node, error) {
	spec, taints := hardwareOf(index)
	m, err := machine.New(spec)
	if err != nil {
		return nil, err
	}
	r := rand.New(rand.NewPCG(uint64(index), 0))
	name := fmt.Sprint("node-", index)
	aligned := r.IntN(5)
	var pods []*corev1.Pod
	for i := range podsPerNode {
		podName := fmt.Sprint(name, "-", i)
		shape := shapes.Burstable(shapes.Pod(podName, fmt.Sprintf("%dm memory=%dMi", 50*(1+r.IntN(3)), 256*(1+r.IntN(4)))))
		scheduler := corev1.DefaultSchedulerName
		if i < aligned {
			shape = shapes.Pod(podName, fmt.Sprintf("%d memory=%dGi", 1+r.IntN(3), 1+r.IntN(8)))
			scheduler = "keelson"
		}
		pod := c.fromTemplate(shape, boundNamespace, scheduler)
		if rejection := m.Admit(c.b.Context(), pod); rejection != nil {
			return nil, fmt.Errorf("the kubelet rejected %s: %w", pod.Name, rejection)
		}
		pod.Spec.NodeName = name
		pods = append(pods, c.started(pod))
	}

	capacity, allocatable := m.NodeResources()
	capacity[corev1.ResourcePods] = 110
	allocatable[corev1.ResourcePods] = 110
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status:     corev1.NodeStatus{Capacity: capacity.List(), Allocatable: allocatable.List()},
	}
	if err := c.Create(c.b.Context(), object); err != nil {
		return nil, err
	}
	exporter := m.StartNFD(name, r)
	report := exporter.Report()
	if err := c.Create(c.b.Context(), report); err != nil {
		return nil, err
	}
	return &node{name: name, stored: report.ObjectMeta, machine: m, exporter: exporter}, c.store(pods...)
}

// run admits a bound pod, writes the reports that this causes, and marks the pod as running.
// A pod that is rejected runs too, so that each scheduler has as full a cluster for its next burst.
func (c *cluster) run(pod *corev1.Pod) error {
	n := c.fleet[pod.Spec.NodeName]
	n.mu.Lock()
	defer n.mu.Unlock()
	var reports []*nrt.NodeResourceTopology
	if n.machine.Admit(c.b.Context(), pod) == nil {
		n.arrivals = append(n.arrivals, pod.UID)
		reports = n.exporter.HalfDone(pod.UID)
		n.machine.Start(pod.UID)
	} else {
		n.rejected++
	}
	// A pod with nothing of its own changes no checkpoint, so only the exporter's next round shows it.
	count := 1
	if pod.Status.QOSClass == corev1.PodQOSGuaranteed {
		count = reportsPerAdmission
	}
	reports = reports[:min(len(reports), count-1)]
	for len(reports) < count {
		reports = append(reports, n.exporter.Report())
	}
	if err := c.storeReports(n, reports...); err != nil {
		return err
	}
	return c.store(c.started(pod))
}

func (c *cluster) storeReports(n *node, reports ...*nrt.NodeResourceTopology) error {
	for _, report := range reports {
		report.ObjectMeta = n.stored
		report.ResourceVersion = ""
		data, err := json.Marshal(report)
		if err != nil {
			return err
		}
		if err := c.put("/registry/"+nrt.SchemeGroupVersion.Group+"/noderesourcetopologies/"+n.name, data); err != nil {
			return err
		}
	}
	return nil
}

// forgetArrivals takes a node back to the pods that it started with.
func (c *cluster) forgetArrivals(n *node) error {
	n.rejected = 0
	if len(n.arrivals) == 0 {
		return nil
	}
	for _, uid := range n.arrivals {
		n.machine.Release(uid)
	}
	n.arrivals = nil
	return c.storeReports(n, n.exporter.Report())
}

// placements says how good the placements are.
func (c *cluster) placements() []figure {
	var rejected, roomyZones int
	var percents []float64
	for _, n := range c.fleet {
		rejected += n.rejected
		for zone, used := range n.machine.Used() {
			if n.machine.Allocatable(zone)[corev1.ResourceCPU]-used[corev1.ResourceCPU] >= 8 {
				roomyZones++
			}
		}
		// Most pods may not use the nodes with GPUs, so these are emptier whoever schedules.
		if _, allocatable := n.machine.NodeResources(); allocatable[shapes.GPU] == 0 {
			percents = append(percents, 100*requestedCPUs(n.machine.Pods())/float64(allocatable[corev1.ResourceCPU]))
		}
	}
	return []figure{
		{name: "pods rejected by kubelets", value: float64(rejected)},
		{name: "zones with 8 CPUs free", value: float64(roomyZones)},
		{name: "CPU in use on the fullest node, %", value: slices.Max(percents)},
		{name: "its standard deviation over nodes", value: standardDeviation(percents)},
	}
}

func requestedCPUs(pods []*corev1.Pod) (sum float64) {
	for _, pod := range pods {
		requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		sum += requests.Cpu().AsApproximateFloat64()
	}
	return sum
}

func standardDeviation(values []float64) float64 {
	var mean, variance float64
	for _, value := range values {
		mean += value / float64(len(values))
	}
	for _, value := range values {
		variance += (value - mean) * (value - mean) / float64(len(values))
	}
	return math.Sqrt(variance)
}
