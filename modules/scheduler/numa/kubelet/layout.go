package kubelet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// vector lays requests out by the machine's resources, leaving out those it does not align.
func (m *Machine) vector(requests []request, bound bool) []int64 {
	return m.layOut(make([]int64, len(m.Resources)), requests, bound)
}

func (m *Machine) layOut(amounts []int64, requests []request, bound bool) []int64 {
	for _, r := range requests {
		if i := m.aligned(r.name, bound); i >= 0 {
			amounts[i] = r.amount
		}
	}
	return amounts
}

// aligned is Index, or -1 for a resource that only a bound pod gets aligned.
func (m *Machine) aligned(name corev1.ResourceName, bound bool) int {
	if i := m.Index(name); i >= 0 && (bound || !m.Dynamic || m.Resources[i].Kind == Device) {
		return i
	}
	return -1
}

func (m *Machine) alignsPartOf(c container) bool {
	return slices.ContainsFunc(c.requests, func(r request) bool { return m.aligned(r.name, false) >= 0 })
}

func (m *Machine) binds(d *Demand) bool { return m.Dynamic && d.binding != nil }

// Aligns reports whether the machine gives zones to any part of the pod.
func (m *Machine) Aligns(d *Demand) bool {
	if d == nil {
		return false
	}
	return m.binds(d) || slices.ContainsFunc(d.containers, m.alignsPartOf)
}

// Stepwise reports whether the kubelet picks zones for the pod more than once.
func (m *Machine) Stepwise(d *Demand) bool {
	if d == nil || m.PodScope || m.binds(d) {
		return false
	}
	first := slices.IndexFunc(d.containers, m.alignsPartOf)
	return first >= 0 && slices.ContainsFunc(d.containers[first+1:], m.alignsPartOf)
}

// Lasting sums, by resource, what a report will show for the pod.
func (m *Machine) Lasting(d *Demand) []int64 {
	if m.binds(d) {
		if m.PodScope {
			return m.vector(d.binding.pod, true)
		}
		return m.vector(d.binding.main, true)
	}
	return m.sum(d, func(r role) bool { return r != initial })
}

func (m *Machine) sum(d *Demand, counts func(role) bool) []int64 {
	total := make([]int64, len(m.Resources))
	for _, c := range d.containers {
		if counts(c.role) {
			for r, amount := range m.vector(c.requests, false) {
				total[r] += amount
			}
		}
	}
	return total
}

// peak is the demand that pod scope judges: the most that runs at once.
func (m *Machine) peak(d *Demand) []int64 {
	peak, running := make([]int64, len(m.Resources)), make([]int64, len(m.Resources))
	for _, c := range d.containers {
		for r, amount := range m.vector(c.requests, false) {
			peak[r] = max(peak[r], running[r]+amount)
			if c.role != initial {
				running[r] += amount
			}
		}
	}
	// The memory manager overlooks a type that no app container asks for.
	for r, amount := range m.sum(d, func(r role) bool { return r == app }) {
		if amount == 0 && m.Resources[r].Kind == Memory {
			peak[r] = 0
		}
	}
	return peak
}

func asks(amounts []int64) bool {
	return slices.ContainsFunc(amounts, func(n int64) bool { return n > 0 })
}
