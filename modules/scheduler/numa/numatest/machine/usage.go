package machine

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// Amounts counts whole CPUs, bytes and devices.
type Amounts map[corev1.ResourceName]int64

// Capacity is what the zone has of each resource that is aligned.
func (m *Machine) Capacity(zone int) Amounts {
	z := m.Zones[zone]
	all := Amounts{corev1.ResourceCPU: int64(z.CPUs)}
	maps.Copy(all, z.Devices)
	if m.StaticMemory {
		all[corev1.ResourceMemory] = z.Memory
		if z.HugePages > 0 {
			all[HugePages] = z.HugePages
		}
	}
	return all
}

// Allocatable is the capacity that is not reserved.
func (m *Machine) Allocatable(zone int) Amounts {
	all := m.Capacity(zone)
	all[corev1.ResourceCPU] -= int64(m.Zones[zone].ReservedCPUs)
	if m.StaticMemory {
		all[corev1.ResourceMemory] -= m.Zones[zone].ReservedMemory
	}
	return all
}

// Pods returns the admitted pods.
func (m *Machine) Pods() []*corev1.Pod { return slices.Collect(maps.Values(m.pods)) }

func (m *Machine) noAmounts() []Amounts {
	zones := make([]Amounts, len(m.Zones))
	for i := range zones {
		zones[i] = Amounts{}
	}
	return zones
}

// Used is what the managers have really allocated in each zone, to init containers too.
func (m *Machine) Used() []Amounts {
	used := m.noAmounts()
	for _, cpu := range m.layout.CPUDetails.CPUs().Difference(m.cpu.state.GetDefaultCPUSet()).UnsortedList() {
		used[m.layout.CPUDetails[cpu].NUMANodeID][corev1.ResourceCPU]++
	}
	for name, devices := range m.devices.devices {
		for _, d := range devices {
			if d.pod != "" {
				used[d.zone][name]++
			}
		}
	}
	if m.StaticMemory {
		for zone, state := range m.memory.state.GetMachineState() {
			for name, table := range state.MemoryMap {
				used[zone][name] = int64(table.Reserved)
			}
		}
	}
	return used
}

// MemoryGroups returns, for each zone that holds memory together with others, that set.
func (m *Machine) MemoryGroups() map[int][]int {
	groups := map[int][]int{}
	if m.StaticMemory {
		for zone, state := range m.memory.state.GetMachineState() {
			if len(state.Cells) > 1 {
				groups[zone] = state.Cells
			}
		}
	}
	return groups
}

// Listed is what an exporter learns from the kubelet of each pod, zone by zone.
// Like the real pod-resources service, it leaves out plain init containers.
func (m *Machine) Listed() map[*corev1.Pod][]Amounts {
	listed := map[*corev1.Pod][]Amounts{}
	free := m.noAmounts()
	for zone := range free {
		free[zone] = m.Allocatable(zone)
	}
	for _, uid := range slices.Sorted(maps.Keys(m.pods)) {
		pod := m.pods[uid]
		zones := m.noAmounts()
		listed[pod] = zones
		for c, kind := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
			if kind == podutil.InitContainers && !podutil.IsRestartableInitContainer(c) {
				continue
			}
			cpus, _ := m.cpu.state.GetCPUSet(string(uid), c.Name)
			for _, cpu := range cpus.UnsortedList() {
				zones[m.layout.CPUDetails[cpu].NUMANodeID][corev1.ResourceCPU]++
			}
			m.listMemory(string(uid), c.Name, zones, free)
		}
		for name, devices := range m.devices.devices {
			for _, d := range devices {
				if d.pod == uid && !d.reusable {
					zones[d.zone][name]++
				}
			}
		}
	}
	return listed
}

// listMemory splits a block over its zones in order, as exporters do.
func (m *Machine) listMemory(uid, container string, zones, free []Amounts) {
	if !m.StaticMemory {
		return
	}
	for _, block := range m.memory.state.GetMemoryBlocks(uid, container) {
		rest := int64(block.Size)
		for _, zone := range block.NUMAAffinity {
			part := min(rest, free[zone][block.Type])
			zones[zone][block.Type] += part
			free[zone][block.Type] -= part
			rest -= part
		}
	}
}
