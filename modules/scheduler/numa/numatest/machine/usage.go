package machine

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Amounts counts whole CPUs, bytes and devices.
type Amounts map[corev1.ResourceName]int64

// Capacity is what the zone has of each resource that exporters report. Failed devices do not count.
func (m *Machine) Capacity(zone int) Amounts { return m.capacity(zone, wholeTruth()) }

// Allocatable is the capacity that the managers can grant.
func (m *Machine) Allocatable(zone int) Amounts { return m.allocatable(zone, wholeTruth()) }

func (m *Machine) capacity(zone int, v view) Amounts {
	z := m.Zones[zone]
	all := m.devices.count(zone, v.knows)
	all[corev1.ResourceCPU] = int64(z.CPUs)
	if m.StaticMemory {
		all[corev1.ResourceMemory] = z.Memory
		if z.HugePages > 0 {
			all[HugePages] = z.HugePages
		}
	}
	return all
}

func (m *Machine) allocatable(zone int, v view) Amounts {
	all := m.capacity(zone, v)
	all[corev1.ResourceCPU] -= int64(m.Zones[zone].ReservedCPUs)
	if m.NoCPUManager {
		all[corev1.ResourceCPU] = 0
	}
	if m.StaticMemory {
		all[corev1.ResourceMemory] -= m.Zones[zone].ReservedMemory
	}
	return all
}

// NodeResources is what the machine's Node has, whichever managers are on.
func (m *Machine) NodeResources() (capacity, allocatable Amounts) {
	capacity = Amounts{}
	allocatable = Amounts{}
	for id, zone := range m.Zones {
		capacity[corev1.ResourceCPU] += int64(zone.CPUs)
		allocatable[corev1.ResourceCPU] += int64(zone.CPUs - zone.ReservedCPUs)
		capacity[corev1.ResourceMemory] += zone.Memory
		allocatable[corev1.ResourceMemory] += zone.Memory - zone.ReservedMemory
		if zone.HugePages > 0 {
			capacity[HugePages] += zone.HugePages
			allocatable[HugePages] += zone.HugePages
		}
		working := m.devices.count(id, healthy)
		for name, count := range m.devices.count(id, func(*device) bool { return true }) {
			capacity[name] += count
			allocatable[name] += working[name]
		}
	}
	return capacity, allocatable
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
	if !m.NoCPUManager {
		for _, cpu := range m.layout.CPUDetails.CPUs().Difference(m.cpu.state.GetDefaultCPUSet()).UnsortedList() {
			used[m.layout.CPUDetails[cpu].NUMANodeID][corev1.ResourceCPU]++
		}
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
