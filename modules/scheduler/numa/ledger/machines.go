package ledger

import (
	"fmt"
	"sync"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// These bound the two maps of a machinePool.
const (
	maxMachines     = 1024
	maxCachedShapes = 1024
)

// machinePool holds what nodes with the same hardware and settings have in common.
type machinePool struct {
	mu         sync.Mutex
	known      map[string]*kubelet.Machine
	placements map[shapeOnMachine][]kubelet.Placement
}

type shapeOnMachine struct {
	machine *kubelet.Machine
	shape   string
}

// intern gives equal machines one address, so that they can be compared cheaply.
func (pool *machinePool) intern(m *kubelet.Machine) *kubelet.Machine {
	key := fmt.Sprint(*m)
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if pool.known == nil || len(pool.known) > maxMachines {
		pool.known = map[string]*kubelet.Machine{}
	}
	if pool.known[key] == nil {
		pool.known[key] = m
	}
	return pool.known[key]
}

// possiblePlacements caches kubelet.Machine.PossiblePlacements. The slice is shared.
func (pool *machinePool) possiblePlacements(m *kubelet.Machine, d *kubelet.Demand) []kubelet.Placement {
	key := shapeOnMachine{machine: m, shape: d.Shape}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if pool.placements == nil || len(pool.placements) > maxCachedShapes {
		pool.placements = map[shapeOnMachine][]kubelet.Placement{}
	}
	if pool.placements[key] == nil {
		pool.placements[key] = m.PossiblePlacements(d)
	}
	return pool.placements[key]
}
