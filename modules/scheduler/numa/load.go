package numa

import (
	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// Load is what some pods ask of a Katalyst node as a whole, beyond what NodeResourcesFit checks.
type Load struct {
	reclaimedMilliCPU, reclaimedMemory int64
	// sharedMilliCPU is the requests of the shared_cores pods that bind no zones.
	sharedMilliCPU int64
	bindsZones     bool
}

// Add counts one more pod.
func (l *Load) Add(pod *corev1.Pod) {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	l.reclaimedMilliCPU += amountOf(requests, consts.ReclaimedResourceMilliCPU)
	l.reclaimedMemory += amountOf(requests, consts.ReclaimedResourceMemory)
	if kubelet.BindsZones(pod) {
		l.bindsZones = true
	} else if kubelet.IsSharedCores(pod) {
		l.sharedMilliCPU += amountOf(requests, corev1.ResourceCPU)
	}
}

// LoadOf is the load of one pod.
func LoadOf(pod *corev1.Pod) (load Load) {
	load.Add(pod)
	return load
}

func (l Load) reclaims() bool { return l.reclaimedMilliCPU > 0 || l.reclaimedMemory > 0 }

// usesPool says that the pods run in the shared pool, or take zones from it.
func (l Load) usesPool() bool { return l.sharedMilliCPU > 0 || l.bindsZones }

func (l Load) competesWith(other Load) bool { return l.reclaims() && other.reclaims() }

func amountOf(list corev1.ResourceList, name corev1.ResourceName) int64 {
	amount, _ := kubelet.Amount(name, list[name])
	return amount
}

// nodeLoad is the load of a node's pods at one generation of kube-scheduler's NodeInfo.
type nodeLoad struct {
	generation int64
	load       Load
}

// loadOn sums the pods that kube-scheduler counts on a node, which include those that it has yet to bind.
func (t *Tracker) loadOn(info fwk.NodeInfo, data *cycleData) Load {
	// A trial adds pods to a node and leaves its generation as it was.
	if data.trial != nil {
		return sumLoads(info)
	}
	cached, _ := t.nodeLoads.Load(info.Node().Name)
	if last, ok := cached.(nodeLoad); ok && last.generation == info.GetGeneration() {
		return last.load
	}
	load := sumLoads(info)
	t.nodeLoads.Store(info.Node().Name, nodeLoad{generation: info.GetGeneration(), load: load})
	return load
}

func sumLoads(info fwk.NodeInfo) (load Load) {
	for _, pod := range info.GetPods() {
		load.Add(pod.GetPod())
	}
	return load
}
