// Package kubelet predicts how a node's topology, CPU, memory and device
// managers will judge a pod.
//
// Reports are late and incomplete, so every amount is a range. Wherever a range
// leaves a decision open, the model follows both branches, and a pod counts as
// admitted only if it is admitted on all of them.
package kubelet

import (
	"iter"
	"math/bits"
	"slices"

	corev1 "k8s.io/api/core/v1"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
)

// Policy is a topology manager policy.
type Policy string

// Numeric exists only in Katalyst's kubelet.
const (
	None           Policy = "none"
	BestEffort     Policy = "best-effort"
	Restricted     Policy = "restricted"
	SingleNUMANode Policy = "single-numa-node"
	Numeric        Policy = "numeric"
)

// MaxZones is the most zones that a Mask, like the kubelet's own, can hold.
const MaxZones = 64

// Machine is all that is fixed about a node. It is never changed once in use.
type Machine struct {
	Policy   Policy
	PodScope bool
	// Zones are in order of ID. Everything else refers to them by index.
	Zones     []Zone
	Resources []Resource
	// FullCores is the threads per core under full-pcpus-only, and otherwise 0.
	FullCores     int64
	PreferClosest bool
	// PacksCores says that CPUs are granted core by core, with at most two threads each.
	PacksCores bool
	// Dynamic says that Katalyst's agent, not the kubelet, grants CPU and memory.
	Dynamic bool
}

// Zone is one NUMA node.
type Zone struct {
	ID, Socket int
	Distances  []int64
}

// Resource holds amounts for each zone: millicores of CPU, and units of the rest.
type Resource struct {
	Name                  corev1.ResourceName
	Kind                  Kind
	Capacity, Allocatable []int64
	// Aligned resources share their zones under Dynamic.
	Aligned bool
}

// Kind names the manager of a resource.
type Kind int

// Unmanaged is the kind of a resource that is never aligned.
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

// Index finds a resource, or returns -1.
func (m *Machine) Index(name corev1.ResourceName) int {
	for i := range m.Resources {
		if m.Resources[i].Name == name {
			return i
		}
	}
	return -1
}

// All is the set of every zone.
func (m *Machine) All() Mask { return ^Mask(0) >> (MaxZones - len(m.Zones)) }

// Distance sums the distances over all ordered pairs of the set's zones.
func (m *Machine) Distance(set Mask) (sum int64) {
	for from := range set.Zones() {
		for to := range set.Zones() {
			sum += m.Zones[from].Distances[to]
		}
	}
	return sum
}

// Mask is a set of zones.
type Mask uint64

// Width counts the zones.
func (s Mask) Width() int { return bits.OnesCount64(uint64(s)) }

// Has reports whether the zone is in the set.
func (s Mask) Has(zone int) bool { return s>>zone&1 == 1 }

// Zones yields the members in ascending order.
func (s Mask) Zones() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s; rest != 0 && yield(bits.TrailingZeros64(uint64(rest))); rest &= rest - 1 {
		}
	}
}

// Sets yields every set of a width in the order that the kubelet prefers, which
// is ascending as a number.
func (m *Machine) Sets(width int) iter.Seq[Mask] {
	return func(yield func(Mask) bool) {
		if width < 1 || width > len(m.Zones) {
			return
		}
		set := ^Mask(0) >> (MaxZones - width)
		for last := set << (len(m.Zones) - width); yield(set) && set != last; {
			carried := set + set&-set
			set = carried | (set^carried)>>(2+bits.TrailingZeros64(uint64(set)))
		}
	}
}

// fewestZones is how many of the largest amounts it takes to cover need, or all of them.
func fewestZones(amounts []int64, need int64) int {
	if slices.Max(amounts) >= need {
		return 1
	}
	sorted := slices.Sorted(slices.Values(amounts))
	for width := 1; width < len(sorted); width++ {
		if need -= sorted[len(sorted)-width]; need <= 0 {
			return width
		}
	}
	return len(sorted)
}

func sumIn(amounts []int64, set Mask) (sum int64) {
	for zone := range set.Zones() {
		sum += amounts[zone]
	}
	return sum
}
