package kubelet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// This file turns a Demand into amounts for one machine. An []int64 of amounts has one
// element for each of Machine.Resources, which is 0 where nothing is to be aligned.

// alignedIndex finds a resource that the kubelet's own managers align, or returns -1.
// On a Dynamic machine they align only devices.
func (m *Machine) alignedIndex(name corev1.ResourceName) int {
	r := m.ResourceIndex(name)
	if r >= 0 && m.Dynamic && m.Resources[r].Kind != Device {
		return -1
	}
	return r
}

// addRequests adds to amounts what the machine aligns of one container.
func (m *Machine) addRequests(amounts []int64, c container) {
	for _, request := range c.requests {
		if r := m.alignedIndex(request.name); r >= 0 {
			amounts[r] += request.amount
		}
	}
}

func (m *Machine) alignsContainer(c container) bool {
	return slices.ContainsFunc(c.requests, func(r request) bool { return m.alignedIndex(r.name) >= 0 })
}

// usesNUMABinding reports whether Katalyst's agent, and not the kubelet, places the pod.
func (m *Machine) usesNUMABinding(d *Demand) bool { return m.Dynamic && d.numaBinding != nil }

// Aligns reports whether the machine chooses zones for any part of the pod. d may be nil.
func (m *Machine) Aligns(d *Demand) bool {
	if d == nil {
		return false
	}
	return m.usesNUMABinding(d) || slices.ContainsFunc(d.containers, m.alignsContainer)
}

// AlignsContainersSeparately reports whether the kubelet chooses zones for the pod more than
// once. It does so under container scope, for a pod with several aligned containers.
func (m *Machine) AlignsContainersSeparately(d *Demand) bool {
	if d == nil || m.PodScope || m.usesNUMABinding(d) {
		return false
	}
	first := slices.IndexFunc(d.containers, m.alignsContainer)
	return first >= 0 && slices.ContainsFunc(d.containers[first+1:], m.alignsContainer)
}

// SteadyRequest is what the pod uses of each resource once its init containers
// have finished. It is what a report will show for the pod.
func (m *Machine) SteadyRequest(d *Demand) []int64 {
	if !m.usesNUMABinding(d) {
		return m.sumRequests(d, app|sidecar)
	}
	requests := d.numaBinding.mainRequests
	if m.PodScope {
		requests = d.numaBinding.podRequests
	}
	amounts := make([]int64, len(m.Resources))
	for _, request := range requests {
		if r := m.ResourceIndex(request.name); r >= 0 {
			amounts[r] = request.amount
		}
	}
	return amounts
}

// sumRequests adds up the containers of the given kinds.
func (m *Machine) sumRequests(d *Demand, kinds containerKind) []int64 {
	total := make([]int64, len(m.Resources))
	for _, c := range d.containers {
		if c.kind&kinds != 0 {
			m.addRequests(total, c)
		}
	}
	return total
}

// peakRequest is what pod scope finds zones for: the most that the pod runs at one time. It mirrors
// the CPU manager's podGuaranteedCPUs and the memory manager's getPodRequestedResources.
func (m *Machine) peakRequest(d *Demand) []int64 {
	peak := make([]int64, len(m.Resources))
	running := make([]int64, len(m.Resources))
	for _, c := range d.containers {
		for _, request := range c.requests {
			r := m.alignedIndex(request.name)
			if r < 0 {
				continue
			}
			peak[r] = max(peak[r], running[r]+request.amount)
			if c.kind != plainInit {
				running[r] += request.amount
			}
		}
	}
	// The memory manager overlooks a type of memory that no app container asks for.
	for r, amount := range m.sumRequests(d, app) {
		if amount == 0 && m.Resources[r].Kind == Memory {
			peak[r] = 0
		}
	}
	return peak
}

func anyPositive(amounts []int64) bool {
	return slices.ContainsFunc(amounts, func(n int64) bool { return n > 0 })
}
