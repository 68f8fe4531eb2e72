package compose

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"

	"github.com/keelson-io/keelson/modules/scheduler/reporter/checkpoint"
)

// Zone is the hardware of one NUMA node.
type Zone struct {
	ID int
	// Cores has the threads of each core, and Sockets has the IDs of the sockets that they are on.
	Cores   []cpuset.CPUSet
	Sockets []int
	// Distances is by the ID of the other zone.
	Distances map[int]int64
	// Memory is the zone's capacity of memory, and of each size of hugepages.
	Memory map[corev1.ResourceName]int64
}

func (z Zone) cpus() cpuset.CPUSet { return cpuset.New().Union(z.Cores...) }

// amounts counts whole CPUs, bytes and devices.
type amounts = map[corev1.ResourceName]int64

// noZone is the zone of a device that has none.
const noZone = -1

// stock is what the kubelet can grant. It refers to a zone by its index in zones.
type stock struct {
	zones       []Zone
	allocatable []amounts
	cpus        cpuset.CPUSet
	zoneOfCPU   map[int]int
	// zoneOfDevice has the healthy devices of each kind, by their ids.
	zoneOfDevice map[corev1.ResourceName]map[string]int
}

func newStock(o Observation) *stock {
	s := &stock{
		zones:        o.Zones,
		cpus:         cpusOf(o.Allocatable.CpuIds),
		zoneOfCPU:    map[int]int{},
		zoneOfDevice: map[corev1.ResourceName]map[string]int{},
	}
	for i, zone := range o.Zones {
		cpus := zone.cpus()
		s.allocatable = append(s.allocatable, amounts{corev1.ResourceCPU: int64(cpus.Intersection(s.cpus).Size())})
		for _, cpu := range cpus.UnsortedList() {
			s.zoneOfCPU[cpu] = i
		}
	}
	for _, block := range o.Allocatable.Memory {
		for _, node := range block.GetTopology().GetNodes() {
			if zone := s.index(int(node.ID)); zone != noZone {
				s.allocatable[zone][corev1.ResourceName(block.MemoryType)] += int64(block.Size)
			}
		}
	}
	for _, devices := range o.Allocatable.Devices {
		zone := noZone
		if nodes := devices.GetTopology().GetNodes(); len(nodes) > 0 {
			zone = s.index(int(nodes[0].ID))
		}
		for _, id := range devices.DeviceIds {
			s.addDevice(corev1.ResourceName(devices.ResourceName), id, zone)
		}
	}
	for name, devices := range s.zoneOfDevice {
		for _, zone := range devices {
			if zone != noZone {
				s.allocatable[zone][name]++
			}
		}
	}
	return s
}

// addDevice counts a device that is near several zones in the first of them.
func (s *stock) addDevice(name corev1.ResourceName, id string, zone int) {
	if s.zoneOfDevice[name] == nil {
		s.zoneOfDevice[name] = map[string]int{}
	}
	if earlier, seen := s.zoneOfDevice[name][id]; !seen || zone < earlier {
		s.zoneOfDevice[name][id] = zone
	}
}

func cpusOf(ids []int64) cpuset.CPUSet {
	cpus := make([]int, len(ids))
	for i, id := range ids {
		cpus[i] = int(id)
	}
	return cpuset.New(cpus...)
}

// index returns noZone for an ID that no zone has.
func (s *stock) index(id int) int {
	return slices.IndexFunc(s.zones, func(zone Zone) bool { return zone.ID == id })
}

// offers reports whether the kubelet has a healthy device of the kind.
func (s *stock) offers(name corev1.ResourceName) bool { return len(s.zoneOfDevice[name]) > 0 }

func (s *stock) zonelessDevices() (names []corev1.ResourceName) {
	for _, name := range slices.Sorted(maps.Keys(s.zoneOfDevice)) {
		if !slices.ContainsFunc(s.allocatable, func(zone amounts) bool { return zone[name] > 0 }) {
			names = append(names, name)
		}
	}
	return names
}

// recognises reports whether a grant's CPUs and memory are this node's. Its devices may have failed or gone since.
func (s *stock) recognises(grant *checkpoint.Grant) bool {
	unknownZone := func(id int) bool { return s.index(id) == noZone }
	unknownBlock := func(block checkpoint.Block) bool {
		return block.Size < 0 || len(block.Zones) == 0 || slices.ContainsFunc(block.Zones, unknownZone)
	}
	return grant.CPUs.IsSubsetOf(s.cpus) && !slices.ContainsFunc(grant.Memory, unknownBlock)
}
