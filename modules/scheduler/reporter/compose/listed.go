package compose

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/checkpoint"
)

// listedPod is a pod as the kubelet's pod-resources service shows it: by name, and without its plain init containers.
type listedPod = podresources.PodResources

func nameOf(pod *listedPod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// Strangers names the pods that the kubelet lists and the API does not show.
// Such a pod is very new, was deleted by force, or is a static pod with no mirror.
func (o Observation) Strangers() (names []types.NamespacedName) {
	_, strangers := o.splitListed()
	for _, pod := range strangers {
		names = append(names, nameOf(pod))
	}
	return names
}

func (o Observation) splitListed() (known map[types.UID]*listedPod, strangers []*listedPod) {
	uids := map[types.NamespacedName]types.UID{}
	for _, pod := range o.Pods {
		uids[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = kubelet.UIDOf(pod)
	}
	known = map[types.UID]*listedPod{}
	for _, pod := range o.Listed {
		uid, shown := uids[nameOf(pod)]
		hasGrants := slices.ContainsFunc(pod.Containers, func(c *podresources.ContainerResources) bool { return grantOf(c) != nil })
		namesake := known[uid] != nil || (hasGrants && o.Checkpoints != nil && o.Checkpoints.Grants[uid] == nil)
		if shown && !namesake {
			known[uid] = pod
		} else {
			strangers = append(strangers, pod)
		}
	}
	return known, strangers
}

// maybeOf takes the grants of a UID that the API does not show, and returns those that may be a stranger's.
// The rest are of a pod that has gone. The checkpoints may keep its memory and devices until the next admission.
func maybeOf(strangers []*listedPod, grants map[string]*checkpoint.Grant) map[string]*checkpoint.Grant {
	for _, pod := range strangers {
		for _, container := range pod.Containers {
			if grants[container.Name] != nil && grantOf(container) != nil {
				return grants
			}
		}
	}
	// These may be an init container's. If not, the kubelet frees them within seconds.
	cpus := map[string]*checkpoint.Grant{}
	for container, grant := range grants {
		cpus[container] = &checkpoint.Grant{CPUs: grant.CPUs}
	}
	return cpus
}

// grantsInList stands in for the checkpoints.
func grantsInList(known map[types.UID]*listedPod, strangers []*listedPod) checkpoint.Grants {
	grants := checkpoint.Grants{}
	add := func(uid types.UID, pod *listedPod) {
		for _, container := range pod.Containers {
			if grant := grantOf(container); grant != nil {
				*grants.Of(uid, container.Name) = *grant
			}
		}
	}
	for uid, pod := range known {
		add(uid, pod)
	}
	for i, pod := range strangers {
		// The made-up UID is in no report, as one without checkpoints has no shares.
		add(types.UID(fmt.Sprint("unknown-", i)), pod)
	}
	return grants
}

// grantOf returns nil for a container that has nothing.
func grantOf(c *podresources.ContainerResources) *checkpoint.Grant {
	if len(c.CpuIds)+len(c.Devices)+len(c.Memory) == 0 {
		return nil
	}
	grant := &checkpoint.Grant{CPUs: cpusOf(c.CpuIds), Devices: map[corev1.ResourceName][]string{}}
	for _, devices := range c.Devices {
		name := corev1.ResourceName(devices.ResourceName)
		grant.Devices[name] = append(grant.Devices[name], devices.DeviceIds...)
	}
	for _, memory := range c.Memory {
		block := checkpoint.Block{Resource: corev1.ResourceName(memory.MemoryType), Size: int64(memory.Size)}
		for _, node := range memory.GetTopology().GetNodes() {
			block.Zones = append(block.Zones, int(node.ID))
		}
		grant.Memory = append(grant.Memory, block)
	}
	return grant
}
