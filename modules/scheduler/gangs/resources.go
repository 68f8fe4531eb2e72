package gangs

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// Shortage names a resource of which the nodes together have less free than the gang's minResources, or is empty.
// That field stands for members that come later, such as Spark's executors, so only totals can be checked.
func (s Standing) Shortage(key Key, members []*corev1.Pod, nodes []fwk.NodeInfo) string {
	if s.Bound > 0 {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(s.MinResources)) {
		wanted, _ := kubelet.Amount(name, s.MinResources[name])
		// Members that exist are judged one by one, and may preempt.
		if wanted <= requestedBy(members, name) {
			continue
		}
		var free int64
		for _, node := range nodes {
			if !node.Node().Spec.Unschedulable {
				free += max(0, freeOn(node, name))
			}
		}
		if free < wanted {
			return fmt.Sprintf("%s wants %s %s free (minResources), and the nodes have %s",
				key, kubelet.Format(name, wanted), name, kubelet.Format(name, free))
		}
	}
	return ""
}

func requestedBy(pods []*corev1.Pod, name corev1.ResourceName) (sum int64) {
	if name == corev1.ResourcePods {
		return int64(len(pods))
	}
	for _, pod := range pods {
		amount, _ := kubelet.Amount(name, resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[name])
		sum += amount
	}
	return sum
}

func freeOn(node fwk.NodeInfo, name corev1.ResourceName) int64 {
	has, taken := node.GetAllocatable(), node.GetRequested()
	switch name {
	case corev1.ResourceCPU:
		return has.GetMilliCPU() - taken.GetMilliCPU()
	case corev1.ResourceMemory:
		return has.GetMemory() - taken.GetMemory()
	case corev1.ResourceEphemeralStorage:
		return has.GetEphemeralStorage() - taken.GetEphemeralStorage()
	case corev1.ResourcePods:
		return int64(has.GetAllowedPodNumber() - len(node.GetPods()))
	default:
		return has.GetScalarResources()[name] - taken.GetScalarResources()[name]
	}
}
