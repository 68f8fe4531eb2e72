package kubelet

import corev1 "k8s.io/api/core/v1"

// SharedPool is the zones of a Dynamic machine that no pod is bound to. Other shared_cores pods run there.
type SharedPool struct {
	// cpus is each zone's allocatable millicores.
	cpus []int64
	// certain has the zones that are unbound in every usage, and possible those that may be in some.
	certain, possible Mask
}

// SharedPoolOf returns nil if the machine has no such pool.
func (m *Machine) SharedPoolOf(usages []Usage) *SharedPool {
	r := m.ResourceIndex(corev1.ResourceCPU)
	if !m.Dynamic || r < 0 {
		return nil
	}
	pool := &SharedPool{cpus: m.Resources[r].Allocatable, certain: m.AllZones()}
	for _, used := range usages {
		for zone, amount := range m.amountsOf(used, r).zones() {
			if amount.Hi > 0 {
				pool.certain &^= 1 << zone
			}
			if amount.Lo <= 0 {
				pool.possible |= 1 << zone
			}
		}
	}
	return pool
}

// Holds reports whether the pool is sure to have CPUs for requests of so many millicores.
func (p *SharedPool) Holds(milliCPU int64) bool { return milliCPU <= sumIn(p.cpus, p.certain) }

// Needed has the zones without any one of which the pool might not hold so many millicores.
func (p *SharedPool) Needed(milliCPU int64) (needed Mask) {
	for zone := range p.possible.Zones() {
		if milliCPU > sumIn(p.cpus, p.certain&^(1<<zone)) {
			needed |= 1 << zone
		}
	}
	return needed
}
