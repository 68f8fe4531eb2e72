package kubelet

import (
	"fmt"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
)

// WhyUnaligned says why no node would align some or all of a pod's CPU and memory.
func WhyUnaligned(pod *corev1.Pod) (reasons []string) {
	if BindsZones(pod) {
		return nil
	}
	addf := func(format string, args ...any) { reasons = append(reasons, fmt.Sprintf(format, args...)) }
	if isDedicatedCores(pod) {
		addf(`it is dedicated_cores, but %s is not JSON of strings with "numa_binding":"true"`,
			consts.PodAnnotationMemoryEnhancementKey)
	}
	if resourcehelper.IsPodLevelResourcesSet(pod) {
		addf("CPU and memory are not aligned, because the pod sets spec.resources")
		return reasons
	}
	containers := podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers)
	if class := qos.GetPodQOS(pod); class != corev1.PodQOSGuaranteed {
		addf("CPU and memory are not aligned, because the pod is %s, not Guaranteed", class)
		for c := range containers {
			for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
				if limit := c.Resources.Limits[name]; limit.IsZero() || !limit.Equal(c.Resources.Requests[name]) {
					addf("container %s needs a %s limit that equals its request", c.Name, name)
				}
			}
		}
		return reasons
	}
	for c := range containers {
		if cpu := c.Resources.Requests.Cpu(); cpu.MilliValue()%oneCPU != 0 {
			addf("the CPU of container %s is not aligned, because %s is not a whole number", c.Name, cpu)
		}
	}
	return reasons
}
