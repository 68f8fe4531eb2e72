package kubelet

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
)

const (
	mainContainerAnnotation = "kubernetes.io/main-container-name"
	// maxAmount keeps sums over every zone and pod far from overflow.
	maxAmount = 1 << 50
)

// Demand is all about a pod that decides its zones.
type Demand struct {
	// Key is the same for pods that every machine treats alike.
	Key        string
	containers []container // in the order of admission
	binding    *binding
	attempts   sync.Pool
}

type container struct {
	role     role
	requests []request // only what a kubelet could align
}

type role int

const (
	app role = iota
	sidecar
	initial
)

type request struct {
	name   corev1.ResourceName
	amount int64
}

// binding is what a dedicated_cores pod with numa_binding asks of Katalyst's agent.
type binding struct {
	exclusive bool
	container int
	main, pod []request
}

// Amount converts to the model's units. It is false for an amount past the limit.
func Amount(name corev1.ResourceName, q resource.Quantity) (int64, bool) {
	scale, limit := resource.Scale(0), float64(maxAmount)
	if name == corev1.ResourceCPU {
		scale, limit = resource.Milli, limit/1000
	}
	if size := q.AsApproximateFloat64(); size > limit || size < 0 {
		return maxAmount, false
	}
	return q.ScaledValue(scale), true
}

// DemandOf is nil for a pod that no node would align.
func DemandOf(pod *corev1.Pod) *Demand {
	d := &Demand{binding: bindingOf(pod)}
	pinned := qos.GetPodQOS(pod) == corev1.PodQOSGuaranteed && !resourcehelper.IsPodLevelResourcesSet(pod)
	asks := d.binding != nil
	for c, kind := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		entry := container{requests: alignable(c, granted(pod, c), pinned)}
		if kind == podutil.InitContainers {
			if entry.role = initial; podutil.IsRestartableInitContainer(c) {
				entry.role = sidecar
			}
		}
		d.containers = append(d.containers, entry)
		asks = asks || len(entry.requests) > 0
	}
	if !asks {
		return nil
	}
	if d.Key = fmt.Sprint(d.containers); d.binding != nil {
		d.Key += fmt.Sprint(*d.binding)
	}
	return d
}

// granted prefers what the kubelet allocated, as it refuses to resize what it pinned.
func granted(pod *corev1.Pod, c *corev1.Container) corev1.ResourceList {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		if status, ok := podutil.GetContainerStatus(statuses, c.Name); ok && status.AllocatedResources != nil {
			return status.AllocatedResources
		}
	}
	return c.Resources.Requests
}

func alignable(c *corev1.Container, requests corev1.ResourceList, pinned bool) (all []request) {
	if pinned {
		all = requestsOf(requests, func(r request) bool {
			return KindOf(r.name) == Memory || KindOf(r.name) == CPU && r.amount%1000 == 0
		})
	}
	return append(all, requestsOf(c.Resources.Limits, func(r request) bool {
		// Katalyst's reclaimed resources look like devices, but are only counters.
		return KindOf(r.name) == Device && r.name != consts.ReclaimedResourceMilliCPU && r.name != consts.ReclaimedResourceMemory
	})...)
}

func requestsOf(list corev1.ResourceList, keep func(request) bool) (all []request) {
	for name, quantity := range list {
		if amount, _ := Amount(name, quantity); amount > 0 && keep(request{name, amount}) {
			all = append(all, request{name, amount})
		}
	}
	slices.SortFunc(all, func(a, b request) int { return strings.Compare(string(a.name), string(b.name)) })
	return all
}

func bindingOf(pod *corev1.Pod) *binding {
	if pod.Annotations[consts.PodAnnotationQoSLevelKey] != consts.PodAnnotationQoSLevelDedicatedCores || len(pod.Spec.Containers) == 0 {
		return nil
	}
	var options map[string]string
	if json.Unmarshal([]byte(pod.Annotations[consts.PodAnnotationMemoryEnhancementKey]), &options) != nil ||
		options[consts.PodAnnotationMemoryEnhancementNumaBinding] != consts.PodAnnotationMemoryEnhancementNumaBindingEnable {
		return nil
	}
	main := max(0, slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == pod.Annotations[mainContainerAnnotation]
	}))
	managed := func(r request) bool { return KindOf(r.name) != Unmanaged }
	return &binding{
		exclusive: options[consts.PodAnnotationMemoryEnhancementNumaExclusive] == consts.PodAnnotationMemoryEnhancementNumaExclusiveEnable,
		container: len(pod.Spec.InitContainers) + main,
		main:      requestsOf(pod.Spec.Containers[main].Resources.Requests, managed),
		pod:       requestsOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true}), managed),
	}
}
