package kubelet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
)

// Policy is a topology manager policy.
type Policy string

// These are the policies. Numeric exists only in Katalyst's kubelet.
const (
	None           Policy = "none"
	BestEffort     Policy = "best-effort"
	Restricted     Policy = "restricted"
	SingleNUMANode Policy = "single-numa-node"
	Numeric        Policy = "numeric"
)

// Machine is a node's hardware and its kubelet's settings. It is never changed once it is in use.
type Machine struct {
	Policy Policy
	// PodScope is true for the topology manager's pod scope, and false for its container scope.
	PodScope bool
	// PolicyAssumed says that neither the policy nor the scope is known, and that Policy is the strictest.
	PolicyAssumed bool
	// Zones is in order of ID. Everything else refers to a zone by its index here.
	Zones []Zone
	// Resources is what the node aligns. Everything else refers to a resource by its index here.
	Resources []Resource
	// FullCoreThreads is the number of threads in a core if full-pcpus-only is on, and otherwise 0.
	FullCoreThreads int64
	// CPUsBesideReserved counts the allocatable CPUs that share a core with a reserved one. It is 0 if that is not known.
	CPUsBesideReserved int64
	// PreferClosest is the policy option prefer-closest-numa-nodes.
	PreferClosest bool
	// PacksCores says that CPUs are granted core by core, and that a core has at most two threads.
	PacksCores bool
	// PacksZones says that the zones grant their CPUs in the default order, which split.go follows.
	PacksZones bool
	// HintsOnlyAtDevices says that a device's hints are known to leave out the zones that have none, as they do in 1.37.
	HintsOnlyAtDevices bool
	// LeftTheirGroups has the zones that serve containers by themselves, although they are in a
	// memory group. Such a group takes no further container, and its other zones serve none at all.
	LeftTheirGroups Mask
	// Dynamic says that Katalyst's agent grants CPU and memory, in place of the kubelet's managers.
	Dynamic bool
	// StaleDevices has the devices of which the Node has more than its report shows.
	StaleDevices []StaleDevice
	// AbsentDevices has the devices whose plugin offers none now, whatever the Node says.
	AbsentDevices []corev1.ResourceName
}

// StaleDevice is a device for which only small requests can be predicted.
type StaleDevice struct {
	Name corev1.ResourceName
	// Most is the most that any zone is known to have. It is 0 if the report lacks the device.
	Most int64
}

// Zone is one NUMA node.
type Zone struct {
	ID, Socket int
	// Distances holds the distance to each zone of the machine.
	Distances []int64
}

// Resource holds an amount for each zone: millicores of CPU, bytes of memory, or a number of devices.
type Resource struct {
	Name                  corev1.ResourceName
	Kind                  Kind
	Capacity, Allocatable []int64
	// Aligned says that the resource is one of Katalyst's alignedResources, which must all come
	// from the same zones. It matters only on a Dynamic machine.
	Aligned bool
	// Drift is how many more devices the Node has than the zones list, or fewer if it
	// is negative. Nothing says in which zones they came or went.
	Drift int64
}

// Kind says which of the kubelet's managers grants a resource.
type Kind int

// These are the kinds. An Unmanaged resource is never aligned.
const (
	Unmanaged Kind = iota
	CPU
	Memory
	Device
)

// KindOf classifies a resource by its name.
func KindOf(name corev1.ResourceName) Kind {
	switch {
	case name == corev1.ResourceCPU:
		return CPU
	case name == corev1.ResourceMemory || corehelper.IsHugePageResourceName(name):
		return Memory
	case corehelper.IsExtendedResourceName(name):
		return Device
	default:
		return Unmanaged
	}
}

// ResourceIndex finds a resource in m.Resources, or returns -1.
func (m *Machine) ResourceIndex(name corev1.ResourceName) int {
	for i := range m.Resources {
		if m.Resources[i].Name == name {
			return i
		}
	}
	return -1
}

// enforces reports whether the policy rejects a pod whose resources it cannot have in the same zones.
func (m *Machine) enforces() bool { return m.Policy == SingleNUMANode || m.Policy == Restricted }

// Distance sums the distances over all ordered pairs of the set's zones.
func (m *Machine) Distance(set Mask) (sum int64) {
	for from := range set.Zones() {
		for to := range set.Zones() {
			sum += m.Zones[from].Distances[to]
		}
	}
	return sum
}

// fewestZones is how many zones it takes to cover need, if the largest are taken first.
// If all of them together fall short, it is the number of zones.
func fewestZones(perZone []int64, need int64) int {
	if slices.Max(perZone) >= need {
		return 1
	}
	sorted := slices.Sorted(slices.Values(perZone))
	for width := 1; width < len(sorted); width++ {
		need -= sorted[len(sorted)-width]
		if need <= 0 {
			return width
		}
	}
	return len(sorted)
}

func sumIn(perZone []int64, set Mask) (sum int64) {
	for zone := range set.Zones() {
		sum += perZone[zone]
	}
	return sum
}
