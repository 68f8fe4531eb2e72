package kubelet

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/cpuset"
)

const mainContainerAnnotation = "kubernetes.io/main-container-name"

var (
	errDedicatedUnbound = errors.New("the node's Katalyst agent rejects a dedicated_cores pod without numa_binding")
	errBadZones         = errors.New("the pod's numa_ids or numa_number is not valid")
)

// numaBinding is what a dedicated_cores or shared_cores pod with numa_binding asks of Katalyst's agent.
type numaBinding struct {
	// exclusive is numa_exclusive: the pod wants whole zones to itself.
	exclusive bool
	// shared is true for shared_cores.
	shared bool
	// zoneIDs is numa_ids. zoneCount is their number, or else numa_number, or else 0.
	zoneIDs   []int
	zoneCount int
	// keptUnbound has the zones that one node must leave to its other shared_cores pods.
	keptUnbound Mask
	// mainContainer is an index into Demand.containers.
	mainContainer int
	mainRequests  []request
	podRequests   []request
}

func isDedicatedCores(pod *corev1.Pod) bool {
	return pod.Annotations[consts.PodAnnotationQoSLevelKey] == consts.PodAnnotationQoSLevelDedicatedCores
}

// IsSharedCores is true for a pod that names no QoS level, too.
func IsSharedCores(pod *corev1.Pod) bool {
	level := pod.Annotations[consts.PodAnnotationQoSLevelKey]
	return level == "" || level == consts.PodAnnotationQoSLevelSharedCores
}

// enhancement reads an annotation that holds options. It is nil unless that is a JSON object of strings.
func enhancement(pod *corev1.Pod, key string) map[string]string {
	text := pod.Annotations[key]
	if text == "" {
		return nil
	}
	var options map[string]string
	if json.Unmarshal([]byte(text), &options) != nil {
		return nil
	}
	return options
}

// BindsZones reports whether Katalyst's agent would bind the pod to zones, and take those from the shared pool.
func BindsZones(pod *corev1.Pod) bool {
	option := enhancement(pod, consts.PodAnnotationMemoryEnhancementKey)[consts.PodAnnotationMemoryEnhancementNumaBinding]
	asks := option == consts.PodAnnotationMemoryEnhancementNumaBindingEnable
	return asks && len(pod.Spec.Containers) > 0 && (isDedicatedCores(pod) || IsSharedCores(pod))
}

// numaBindingOf returns nil unless the pod binds zones, and an error if the agent would reject its annotations.
func numaBindingOf(pod *corev1.Pod) (binding *numaBinding, err error) {
	if !BindsZones(pod) {
		if isDedicatedCores(pod) {
			err = errDedicatedUnbound
		}
		return nil, err
	}
	// The first container is the main one, unless the annotation names another.
	main := max(0, slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == pod.Annotations[mainContainerAnnotation]
	}))
	podRequests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
	binding = &numaBinding{
		shared:        IsSharedCores(pod),
		mainContainer: len(pod.Spec.InitContainers) + main,
		podRequests:   requestsOf(podRequests, isManaged),
	}
	if binding.shared {
		// The agent finds a zone for the sum of such a pod's containers, in either scope.
		binding.mainRequests = binding.podRequests
		return binding, nil
	}
	binding.mainRequests = requestsOf(pod.Spec.Containers[main].Resources.Requests, isManaged)
	roundUpCPUs(binding.mainRequests)
	roundUpCPUs(binding.podRequests)
	exclusive := enhancement(pod, consts.PodAnnotationMemoryEnhancementKey)[consts.PodAnnotationMemoryEnhancementNumaExclusive]
	binding.exclusive = exclusive == consts.PodAnnotationMemoryEnhancementNumaExclusiveEnable
	if err := binding.readZones(enhancement(pod, consts.PodAnnotationCPUEnhancementKey)); err != nil {
		return nil, err
	}
	return binding, nil
}

// roundUpCPUs is for a dedicated_cores pod, which gets whole CPUs.
func roundUpCPUs(requests []request) {
	for i, r := range requests {
		if r.name == corev1.ResourceCPU {
			requests[i].amount = divideRoundingUp(r.amount, oneCPU) * oneCPU
		}
	}
}

func divideRoundingUp(n, by int64) int64 { return (n + by - 1) / by }

// readZones reads numa_ids, or else numa_number.
func (b *numaBinding) readZones(options map[string]string) error {
	if text := options[consts.PodAnnotationCPUEnhancementNumaIDs]; text != "" {
		// cpuset.Parse lists every number of a range, so it must not be given a huge one.
		if longNumber.MatchString(text) {
			return errBadZones
		}
		ids, err := cpuset.Parse(text)
		if err != nil {
			return errBadZones
		}
		b.zoneIDs = ids.List()
		b.zoneCount = ids.Size()
		return nil
	}
	if text := options[consts.PodAnnotationCPUEnhancementNumaNumber]; text != "" {
		count, err := strconv.Atoi(text)
		if err != nil || count < 0 || count > MaxZones {
			return errBadZones
		}
		b.zoneCount = count
	}
	return nil
}

var longNumber = regexp.MustCompile(`\d{3}`)

// KeepingUnbound is the demand of a numa_binding pod on a node where it may not use some zones.
func (d *Demand) KeepingUnbound(zones Mask) *Demand {
	if d.numaBinding == nil || zones == 0 {
		return d
	}
	binding := *d.numaBinding
	binding.keptUnbound = zones
	return &Demand{Shape: fmt.Sprint(d.Shape, keptUnboundMark, zones), containers: d.containers, numaBinding: &binding}
}

const keptUnboundMark = " not in "

// OwnShape undoes KeepingUnbound, so that a shape is the pod's own whatever the node.
func OwnShape(shape string) string {
	own, _, _ := strings.Cut(shape, keptUnboundMark)
	return own
}
