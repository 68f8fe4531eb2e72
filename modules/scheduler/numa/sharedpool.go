package numa

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

var errPoolTooSmall = errors.New("the zones that no numa_binding pod is bound to have too few CPUs for the shared_cores pods")

// PoolRequest asks what the shared pool of a node means for one pod.
type PoolRequest struct {
	Node   string
	UID    types.UID
	Demand *kubelet.Demand
	// Pod is the pod's own load, and Present that of the node's pods, less the Removed ones.
	Pod, Present Load
	Removed      []*corev1.Pod
	Gang         []*kubelet.Demand
}

// CheckSharedPool applies the rule of Katalyst's agent that the unbound zones must hold the shared_cores pods.
// It returns an error for a shared_cores pod that they would not hold. Otherwise it returns the pod's demand
// on this node, which for a numa_binding pod rules out the zones that the pool cannot spare.
func (t *Tracker) CheckSharedPool(request PoolRequest) (*kubelet.Demand, error) {
	shared := request.Pod.sharedMilliCPU + request.Present.sharedMilliCPU
	anyBinding := request.Pod.bindsZones || request.Present.bindsZones
	if !request.Pod.usesPool() || !anyBinding || shared == 0 {
		return request.Demand, nil
	}
	pool := t.SharedPool(request.Node, request.Removed, request.Gang)
	if pool == nil {
		return request.Demand, nil
	}
	// A departure, or the next report, may leave more room in the pool.
	t.activator.markAwaitsCNR(request.UID)
	if request.Pod.bindsZones {
		return request.Demand.KeepingUnbound(pool.Needed(shared)), nil
	}
	if !pool.Holds(shared) {
		return nil, errPoolTooSmall
	}
	return request.Demand, nil
}

// hasSharedPools reports whether Katalyst's agent grants the CPUs of any node.
func (t *Tracker) hasSharedPools() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.dynamicNodes) > 0
}

// wakePoolWaiters is called when a pod has left a node. No report shows the departure of most shared_cores pods.
func (t *Tracker) wakePoolWaiters(node string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.dynamicNodes.Has(node) {
		t.activator.cnrChanged()
	}
}
