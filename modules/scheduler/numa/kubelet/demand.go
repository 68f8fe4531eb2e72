package kubelet

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
)

const (
	// maxAmount keeps sums over every zone and pod far from overflow.
	maxAmount = 1 << 50
	// oneCPU is a whole CPU in the model's unit, millicores.
	oneCPU = 1000
)

// Demand is the part of a pod's spec that decides its NUMA zones.
type Demand struct {
	// Shape is the same for pods that every machine treats alike, such as the replicas of a Deployment.
	Shape string
	// containers is in the order of admission: init containers, then app containers.
	containers  []container
	numaBinding *numaBinding
	// agentRejects is why Katalyst's agent rejects the pod on any node, if it does.
	agentRejects error
	// attempts keeps buffers from one node's prediction for the next node's.
	attempts sync.Pool
}

type container struct {
	kind containerKind
	// requests has only what some kubelet could align.
	requests []request
}

// containerKind is a bit, so that kinds can be combined with |.
type containerKind int

const (
	app containerKind = 1 << iota
	// sidecar is an init container with restartPolicy Always. It keeps what it is given.
	sidecar
	// plainInit is any other init container. Later containers may reuse what it is given.
	plainInit
)

type request struct {
	name   corev1.ResourceName
	amount int64
}

// Amount converts a quantity to the model's units. For a quantity that is negative
// or too large, it returns the largest amount and false.
func Amount(name corev1.ResourceName, q resource.Quantity) (int64, bool) {
	scale := resource.Scale(0)
	limit := float64(maxAmount)
	if name == corev1.ResourceCPU {
		scale = resource.Milli
		limit /= oneCPU
	}
	if size := q.AsApproximateFloat64(); size > limit || size < 0 {
		return maxAmount, false
	}
	return q.ScaledValue(scale), true
}

// DemandOf returns nil for a pod that no node would align.
func DemandOf(pod *corev1.Pod) *Demand {
	d := &Demand{}
	d.numaBinding, d.agentRejects = numaBindingOf(pod)
	exclusive := qos.GetPodQOS(pod) == corev1.PodQOSGuaranteed && !resourcehelper.IsPodLevelResourcesSet(pod)
	alignable := d.numaBinding != nil || d.agentRejects != nil
	for c, list := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		var requests []request
		if exclusive {
			requests = requestsOf(allocatedResources(pod, c), isWholeCPUsOrMemory)
		}
		requests = append(requests, requestsOf(c.Resources.Limits, isDevice)...)
		d.containers = append(d.containers, container{kind: kindOfContainer(c, list), requests: requests})
		alignable = alignable || len(requests) > 0
	}
	if !alignable {
		return nil
	}
	d.Shape = fmt.Sprint(d.containers)
	if d.numaBinding != nil {
		d.Shape += fmt.Sprint(*d.numaBinding)
	}
	if d.agentRejects != nil {
		d.Shape += d.agentRejects.Error()
	}
	return d
}

// UIDOf is the UID that the kubelet knows. For a static pod, it is not that of the mirror pod in the API.
func UIDOf(pod *corev1.Pod) types.UID {
	if static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static != "" {
		return types.UID(static)
	}
	return pod.UID
}

// Resources yields what some kubelet could align of one container. The index counts init containers first.
func (d *Demand) Resources(container int) iter.Seq[corev1.ResourceName] {
	return func(yield func(corev1.ResourceName) bool) {
		for _, request := range d.containers[container].requests {
			if !yield(request.name) {
				return
			}
		}
	}
}

func kindOfContainer(c *corev1.Container, list podutil.ContainerType) containerKind {
	switch {
	case list != podutil.InitContainers:
		return app
	case podutil.IsRestartableInitContainer(c):
		return sidecar
	default:
		return plainInit
	}
}

// allocatedResources prefers the pod's status to its spec, because the kubelet
// refuses to resize exclusive CPUs and memory in place.
func allocatedResources(pod *corev1.Pod, c *corev1.Container) corev1.ResourceList {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		if status, ok := podutil.GetContainerStatus(statuses, c.Name); ok && status.AllocatedResources != nil {
			return status.AllocatedResources
		}
	}
	return c.Resources.Requests
}

func isWholeCPUsOrMemory(r request) bool {
	kind := KindOf(r.name)
	return kind == Memory || (kind == CPU && r.amount%oneCPU == 0)
}

func isDevice(r request) bool {
	// Katalyst's reclaimed resources are named like devices, but are only counters.
	reclaimed := r.name == consts.ReclaimedResourceMilliCPU || r.name == consts.ReclaimedResourceMemory
	return !reclaimed && KindOf(r.name) == Device
}

func isManaged(r request) bool { return KindOf(r.name) != Unmanaged }

// requestsOf returns the requests that are above zero and pass keep, sorted by name.
func requestsOf(list corev1.ResourceList, keep func(request) bool) (requests []request) {
	for name, quantity := range list {
		amount, _ := Amount(name, quantity)
		if r := (request{name: name, amount: amount}); amount > 0 && keep(r) {
			requests = append(requests, r)
		}
	}
	slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.name, b.name) })
	return requests
}
