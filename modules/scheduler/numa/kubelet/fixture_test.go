package kubelet

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const gpu corev1.ResourceName = "example.com/gpu"

// machineOf has one resource, and a zone for each amount.
func machineOf(name corev1.ResourceName, perZone ...int64) *Machine {
	m := &Machine{
		Policy:    SingleNUMANode,
		Resources: []Resource{{Name: name, Kind: KindOf(name), Capacity: perZone, Allocatable: perZone}},
	}
	for id := range perZone {
		m.Zones = append(m.Zones, Zone{ID: id})
	}
	return m
}

// describe writes the machine's one resource in u as "zone 0, zone 1 (total)".
func describe(m *Machine, u Usage) string {
	name := m.Resources[0].Name
	amounts := m.amountsOf(u, 0)
	var zones []string
	for _, amount := range amounts.zones() {
		zones = append(zones, FormatInterval(name, amount))
	}
	return strings.Join(zones, ", ") + " (" + FormatInterval(name, amounts.total()) + ")"
}
