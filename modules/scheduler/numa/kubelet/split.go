package kubelet

import (
	"cmp"
	"slices"
)

// This file works out how many of a container's CPUs come from each zone. That takes a report which shows the free cores.
// It mirrors the CPU manager's allocateCPUs and takeByTopologyNUMAPacked, with counts in place of sets of CPUs.

// knowsCores reports whether a usage says enough to follow each grant of CPUs.
func (m *Machine) knowsCores(used Usage) bool { return m.PacksZones && used.pairedCPUs != nil }

// cpuZone counts whole CPUs. Of the free ones, paired are on cores whose two threads are free.
type cpuZone struct {
	index, socket          int
	capacity, free, paired int64
}

// cpuPool is the zones that a grant may take from.
type cpuPool struct {
	zones []*cpuZone
	// socketSize is how many CPUs each socket has.
	socketSize int64
	needed     int64
}

// splitCPUs returns each zone's part of a grant. The caller has decided that the machine has that much.
func (a *attempt) splitCPUs(r int, amount int64, hinted Mask) (parts []int64, known bool) {
	// Under best-effort, bestHint leaves out a hint that cannot fail the pod. The kubelet still goes by it.
	hintUnknown := hinted == 0 && a.Policy == BestEffort
	if a.Resources[r].Kind != CPU || !a.packCores || !a.PacksZones || a.pairedCPUs == nil || hintUnknown {
		return nil, false
	}
	zones, known := a.cpuZones(r)
	socketSize, equal := sizeOfSockets(zones)
	if !known || !equal {
		return nil, false
	}
	needed := amount / oneCPU
	for _, set := range []Mask{hinted, a.AllZones()} {
		outside := func(zone *cpuZone) bool { return !set.Has(zone.index) }
		pool := cpuPool{zones: slices.DeleteFunc(slices.Clone(zones), outside), socketSize: socketSize, needed: needed}
		pool.takeInOrder()
		needed = pool.needed
	}
	parts = a.amounts.take(len(a.Zones))
	for _, zone := range zones {
		parts[zone.index] = a.amountsOf(a.available, r)[zone.index].Lo - zone.free*oneCPU
	}
	return parts, needed == 0
}

// cpuZones is as the pod's earlier containers have left them. Reusable CPUs count as free.
func (a *attempt) cpuZones(r int) (zones []*cpuZone, known bool) {
	for index, free := range a.amountsOf(a.available, r).zones() {
		if free.Lo != free.Hi || free.Lo%oneCPU != 0 {
			return nil, false
		}
		zone := &cpuZone{index: index, socket: a.Zones[index].Socket, capacity: a.Resources[r].Capacity[index] / oneCPU, free: free.Lo / oneCPU}
		zone.paired = min(zone.free, a.pairedCPUs[index])
		for _, p := range a.packings {
			if p.zone != 1<<index {
				continue
			}
			if p.free.Lo != p.free.Hi {
				return nil, false
			}
			paired := min(p.free.Lo, a.pairedCPUs[index])
			_, zone.paired = p.afterGrants(paired, p.free.Lo-paired)
		}
		if zone.capacity > 0 {
			zones = append(zones, zone)
		}
	}
	return zones, true
}

// sizeOfSockets says whether all are equal, as the CPU manager takes them to be.
func sizeOfSockets(zones []*cpuZone) (size int64, equal bool) {
	sizes := map[int]int64{}
	for _, zone := range zones {
		sizes[zone.socket] += zone.capacity
		size = max(size, sizes[zone.socket])
	}
	for _, other := range sizes {
		if other != size {
			return 0, false
		}
	}
	return size, true
}

// takeInOrder takes whole sockets, whole zones, whole cores and then single threads, for as long as more are needed.
func (p *cpuPool) takeInOrder() {
	for _, zone := range p.fullestFirst() {
		if p.freeOnSocket(zone.socket) == p.socketSize && p.needed >= p.socketSize {
			p.takeSocket(zone.socket)
		}
	}
	for _, zone := range p.fullestFirst() {
		if zone.free == zone.capacity && p.needed >= zone.capacity {
			p.take(zone, zone.free)
		}
	}
	for _, zone := range p.fullestFirst() {
		p.take(zone, min(zone.paired, p.needed/2*2))
	}
	for _, zone := range p.fullestFirst() {
		p.take(zone, min(zone.free, p.needed))
	}
}

func (p *cpuPool) takeSocket(socket int) {
	for _, zone := range p.zones {
		if zone.socket == socket {
			p.take(zone, zone.free)
		}
	}
}

func (p *cpuPool) take(zone *cpuZone, cpus int64) {
	zone.free -= cpus
	zone.paired = max(0, zone.paired-cpus)
	p.needed -= cpus
}

func (p *cpuPool) freeOnSocket(socket int) (free int64) {
	for _, zone := range p.zones {
		if zone.socket == socket {
			free += zone.free
		}
	}
	return free
}

// fullestFirst sorts the zones by the free CPUs of their sockets, and then by their own.
func (p *cpuPool) fullestFirst() []*cpuZone {
	slices.SortFunc(p.zones, func(x, y *cpuZone) int {
		return cmp.Or(
			cmp.Compare(p.freeOnSocket(x.socket), p.freeOnSocket(y.socket)), cmp.Compare(x.socket, y.socket),
			cmp.Compare(x.free, y.free), cmp.Compare(x.index, y.index),
		)
	})
	return p.zones
}
