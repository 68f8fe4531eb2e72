package kubelet

import (
	"fmt"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
)

// Unaligned says why no node would align some or all of a pod's CPU and memory.
func Unaligned(pod *corev1.Pod) (reasons []string) {
	if bindingOf(pod) != nil {
		return nil
	}
	if pod.Annotations[consts.PodAnnotationQoSLevelKey] == consts.PodAnnotationQoSLevelDedicatedCores {
		reasons = append(reasons, fmt.Sprintf(`it is dedicated_cores, but %s is not JSON of strings with "numa_binding":"true"`, consts.PodAnnotationMemoryEnhancementKey))
	}
	if resourcehelper.IsPodLevelResourcesSet(pod) {
		return append(reasons, "CPU and memory are not aligned, because the pod sets spec.resources")
	}
	class := qos.GetPodQOS(pod)
	if class != corev1.PodQOSGuaranteed {
		reasons = append(reasons, fmt.Sprintf("CPU and memory are not aligned, because the pod is %s, not Guaranteed", class))
	}
	for c := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := c.Resources.Requests[name], c.Resources.Limits[name]
			if class != corev1.PodQOSGuaranteed && (limit.IsZero() || !limit.Equal(request)) {
				reasons = append(reasons, fmt.Sprintf("container %s needs a %s limit that equals its request", c.Name, name))
			}
		}
		if cpu := c.Resources.Requests.Cpu(); class == corev1.PodQOSGuaranteed && cpu.MilliValue()%1000 != 0 {
			reasons = append(reasons, fmt.Sprintf("the CPU of container %s is not aligned, because %s is not a whole number", c.Name, cpu))
		}
	}
	return reasons
}
