package differential

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func (s *simulation) node() *corev1.Node {
	capacity, allocatable := s.oracle.NodeResources()
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Status: corev1.NodeStatus{
			Capacity: capacity.List(), Allocatable: allocatable.List(),
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.37.2"},
		},
	}
}

// nodeHasDevicesFor is the part of kube-scheduler's NodeResourcesFit that the ledger relies on.
func (s *simulation) nodeHasDevicesFor(pod *corev1.Pod) bool {
	_, free := s.oracle.NodeResources()
	for _, name := range []corev1.ResourceName{shapes.GPU, shapes.NIC} {
		for _, other := range s.pods {
			free[name] -= requestOf(other.Pod, name)
		}
		if want := requestOf(pod, name); want > 0 && want > free[name] {
			return false
		}
	}
	return true
}

func requestOf(pod *corev1.Pod, name corev1.ResourceName) int64 {
	request := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[name]
	return request.Value()
}

// sometimesDisturb does one of the things that are rare in a node's life.
func (s *simulation) sometimesDisturb() {
	if s.r.IntN(3) == 0 {
		pick(s.r, s.restartKubelet, s.restartKubelet, s.changeGPUs, s.replaceExporter)()
	}
}

// changeGPUs has one of a zone's GPUs fail, or come. No scheduler can save a pod that is on its way by then, and
// no report could show a second change that undoes the first in another zone.
func (s *simulation) changeGPUs() {
	onItsWay := func(p *simulatedPod) bool { return !p.admitted }
	followsOrFresh := s.kind == ownReporter || (s.nfd != nil && !s.nfd.Stale())
	if !followsOrFresh || s.limits.GPUs == 0 || len(s.reports) > 1 || s.randomPod(onItsWay) != nil {
		return
	}
	zone := s.r.IntN(len(s.oracle.Zones))
	count := max(0, s.oracle.Capacity(zone)[shapes.GPU]+pick[int64](s.r, -1, 2))
	s.oracle.SetDevices(shapes.GPU, zone, count)
	s.tracker.SetNode(s.node())
	s.logf("zone %d now has %d GPUs", zone, count)
	if s.kind == ownReporter {
		s.takeReport()
	}
}

func (s *simulation) restartKubelet() {
	var casualties []machine.Casualty
	crowdedOut := s.crowdedOut(func(ctx context.Context) (_ []machine.Casualty, err error) {
		casualties, err = s.oracle.Restart(ctx)
		return casualties, err
	})
	s.counts.killed += len(crowdedOut)
	s.logf("the kubelet restarts: %v", s.oracle.Used())
	for _, casualty := range casualties {
		s.logf("that kills %s, crowded out: %t: %v", casualty.Pod.Name, casualty.CrowdedOut, casualty.Rejection)
		p := s.randomPod(func(p *simulatedPod) bool { return p.UID == casualty.Pod.UID })
		// The ledger takes a pod that ends with no start time for a rejection, which is not simulated here.
		s.markStarted(p)
		s.tracker.RemovePod(p.Pod)
		s.drop(p)
	}
}

// crowdedOut returns the pods that a restart kills, and that keelson has promised to keep room for.
func (s *simulation) crowdedOut(restart func(context.Context) ([]machine.Casualty, error)) []machine.Casualty {
	casualties, err := restart(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	return slices.DeleteFunc(slices.Clone(casualties), func(casualty machine.Casualty) bool {
		p := s.randomPod(func(p *simulatedPod) bool { return p.UID == casualty.Pod.UID })
		leaving := p != nil && p.DeletionTimestamp != nil
		return !casualty.CrowdedOut || leaving || s.hasInitMemoryOverOneZone(casualty.Pod)
	})
}

func (s *simulation) hasInitMemoryOverOneZone(pod *corev1.Pod) bool {
	// All zones of a random machine have the same memory.
	zone := s.oracle.Allocatable(0)
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		hugePages := c.Resources.Limits[machine.HugePages]
		tooWide := c.Resources.Limits.Memory().Value() > zone[corev1.ResourceMemory] || hugePages.Value() > zone[machine.HugePages]
		return c.RestartPolicy == nil && tooWide
	})
}

func (s *simulation) admitsAfterRestart(pod *corev1.Pod) bool {
	admits, err := s.oracle.AdmitsAfterRestart(s.t.Context(), pod)
	if err != nil {
		s.t.Fatal(err)
	}
	return admits
}
