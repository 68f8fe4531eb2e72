package numa

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
)

const stateKey fwk.StateKey = TopologyMatchName

// cycleData is what the plugin keeps during one pod's scheduling cycle.
type cycleData struct {
	// demand is nil if only taints or load matter for the pod.
	demand *kubelet.Demand
	load   Load
	// nodeDemands is nil if no shared pool matters for the pod. Otherwise it maps
	// the name of a node to the pod's demand there, where that is not demand.
	nodeDemands *sync.Map
	verdicts    *ledger.VerdictCache
	reasons     *reasons
	// atOnce says that a node on which the bind would be held does not pass.
	atOnce bool
	// trial is nil unless the pod is tried as the member of a gang.
	trial *trial
	// The framework sets these two on a clone, to ask what would be if a node had other pods.
	victims   map[types.UID]*corev1.Pod
	nominated []*corev1.Pod
	// bindGate is set by Reserve if the bind is held.
	bindGate <-chan error
}

func newCycleData(demand *kubelet.Demand, load Load, verdicts *ledger.VerdictCache) *cycleData {
	return &cycleData{demand: demand, load: load, verdicts: verdicts, reasons: &reasons{}, victims: map[types.UID]*corev1.Pod{}}
}

// Clone implements fwk.StateData.
func (d *cycleData) Clone() fwk.StateData {
	return &cycleData{
		demand:      d.demand,
		load:        d.load,
		nodeDemands: d.nodeDemands,
		verdicts:    d.verdicts,
		reasons:     d.reasons,
		atOnce:      d.atOnce,
		trial:       d.trial,
		victims:     maps.Clone(d.victims),
		nominated:   slices.Clone(d.nominated),
	}
}

// demandOn is the demand with which Filter passed a node.
func (d *cycleData) demandOn(node string) *kubelet.Demand {
	if d.nodeDemands == nil {
		return d.demand
	}
	if demand, differs := d.nodeDemands.Load(node); differs {
		return demand.(*kubelet.Demand)
	}
	return d.demand
}

// supposesDepartures says that the nodes are not as they really are, so that a refusal says nothing about the pod.
func (d *cycleData) supposesDepartures() bool {
	return len(d.victims) > 0 || (d.trial != nil && d.trial.actual != nil)
}

// dataOf returns empty data if PreFilter skipped the pod.
func dataOf(cycle fwk.CycleState) *cycleData {
	data, err := cycle.Read(stateKey)
	if err != nil {
		return &cycleData{}
	}
	return data.(*cycleData)
}

func (d *cycleData) fitOptions(info fwk.NodeInfo) ledger.FitOptions {
	node := info.Node().Name
	options := ledger.FitOptions{Cache: d.verdicts}
	if d.trial != nil {
		options.Gang = d.trial.demandsOn(node)
		options.Removed = d.trial.departedFrom(info)
	}
	for _, pod := range d.victims {
		if pod.Spec.NodeName == node {
			options.Removed = append(options.Removed, pod)
		}
	}
	for _, pod := range d.nominated {
		if demand := kubelet.DemandOf(pod); demand != nil {
			options.Nominated = append(options.Nominated, demand)
		}
	}
	return options
}
