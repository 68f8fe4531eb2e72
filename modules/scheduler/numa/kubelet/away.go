package kubelet

import (
	"fmt"
	"math/bits"
	"sync"
)

// Under best-effort, a pod that is not aligned can have its memory in one zone and all of its CPUs in others. At pod scope, a
// restarted kubelet chooses the pod's zones by those CPUs, and so grants its init containers their memory away from the rest.
// If that takes several zones, any other pod's memory in them kills the pod, however much is free.

// mayRegrantAway reports whether that can happen to a pod on this machine.
func (m *Machine) mayRegrantAway(d *Demand) bool {
	return m.PodScope && m.Policy == BestEffort && m.RegrantsMemory(d) && !m.rebuildsMemoryHint(d)
}

// zonesAway has the zones of a pod's CPUs, if they may all be outside the zones of its memory, and likewise
// for each kind of device. held is all that the pod has.
func (m *Machine) zonesAway(held Usage) (away Mask) {
	home := m.zonesWithMemory(held)
	for r, resource := range m.Resources {
		if resource.Kind != Memory && m.AmountIn(held, r, home).Lo == 0 {
			away |= m.amountsOf(held, r).occupied()
		}
	}
	return away &^ home
}

func (m *Machine) endangersAway(whose string, contested Mask) *Refusal {
	return &Refusal{
		Container: WholePod,
		Cause: sync.OnceValue(func() string {
			return fmt.Sprintf("zone %d must keep its memory free, as %s init containers get theirs there if the kubelet restarts",
				m.Zones[bits.TrailingZeros64(uint64(contested))].ID, whose)
		}),
	}
}
