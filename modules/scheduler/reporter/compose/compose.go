// Package compose turns what the reporter has read on its node into a NodeResourceTopology. It does no I/O.
package compose

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/checkpoint"
)

// ErrUnsettled says that the kubelet is in the middle of a change, or that its sources do not agree yet. Read them again.
var ErrUnsettled = errors.New("the kubelet is in the middle of a change")

// Observation is one reading of a node.
type Observation struct {
	Node string
	// Zones is in order of ID.
	Zones  []Zone
	Config KubeletConfig
	// These two are from the kubelet's pod-resources service.
	Allocatable *podresources.AllocatableResourcesResponse
	Listed      []*podresources.PodResources
	// Checkpoints is nil if CheckpointErr says why.
	Checkpoints   *checkpoint.State
	CheckpointErr error
	// Pods is the node's pods in the API, as they were before the rest was read. It includes those that have finished.
	Pods []*corev1.Pod
	// Overdue says not to wait any longer for the API to show the Strangers. It may never do so.
	Overdue bool
}

// KubeletConfig is the part of the kubelet's configuration that decides an admission.
type KubeletConfig struct {
	TopologyManagerPolicy        string            `json:"topologyManagerPolicy"`
	TopologyManagerScope         string            `json:"topologyManagerScope"`
	TopologyManagerPolicyOptions map[string]string `json:"topologyManagerPolicyOptions"`
	CPUManagerPolicy             string            `json:"cpuManagerPolicy"`
	CPUManagerPolicyOptions      map[string]string `json:"cpuManagerPolicyOptions"`
	MemoryManagerPolicy          string            `json:"memoryManagerPolicy"`
}

// Report returns the same report for the same state of the node. Its only error is ErrUnsettled.
func Report(o Observation) (*nrt.NodeResourceTopology, error) {
	if o.starting() {
		return nil, fmt.Errorf("%w: its managers have not started", ErrUnsettled)
	}
	stock := newStock(o)
	problem := o.checkpointProblem(stock)
	pods, err := o.holders(stock, problem == nil)
	if err != nil {
		return nil, err
	}
	var accounts map[int]checkpoint.ZoneMemory
	if problem == nil {
		accounts = o.Checkpoints.Zones
	}
	zones := stock.divide(pods, accounts)

	report := &nrt.NodeResourceTopology{
		TypeMeta:   metav1.TypeMeta{APIVersion: nrt.SchemeGroupVersion.String(), Kind: "NodeResourceTopology"},
		ObjectMeta: metav1.ObjectMeta{Name: o.Node},
		Attributes: nrt.AttributeList{
			{Name: "topologyManagerPolicy", Value: o.Config.TopologyManagerPolicy},
			{Name: "topologyManagerScope", Value: o.Config.TopologyManagerScope},
			{Name: "nodeTopologyPodsFingerprint", Value: fingerprint(pods)},
			// Pods with nothing aligned are left out, so that they cause no write.
			{Name: "nodeTopologyPodsFingerprintMethod", Value: "with-exclusive-resources"},
		},
	}
	for i, zone := range o.Zones {
		zones[i].LeftItsGroup = hasMemoryGroup(zones[i]) && len(accounts[zone.ID].Cells) == 1
		report.Zones = append(report.Zones, describeZone(zone, stock.allocatable[i], zones[i]))
	}
	extra := facts.Node{Kubelet: o.kubeletFacts(stock), Zones: zones}
	if problem != nil {
		extra.Problem = fmt.Sprintf("%.500s", problem.Error())
	}
	extra.AddTo(report)
	return report, nil
}

// starting reports whether the kubelet serves its socket and has yet to start its managers. It waits for the container runtime in between.
func (o Observation) starting() bool {
	noCPUs := o.Config.CPUManagerPolicy == facts.StaticCPUs && len(o.Allocatable.CpuIds) == 0
	noMemory := o.Config.MemoryManagerPolicy == facts.StaticMemory && len(o.Allocatable.Memory) == 0
	return noCPUs || noMemory
}

// checkpointProblem says why the checkpoints cannot be used, if they cannot.
func (o Observation) checkpointProblem(stock *stock) error {
	if o.CheckpointErr != nil {
		return o.CheckpointErr
	}
	if o.Checkpoints.CPUPolicy != o.Config.CPUManagerPolicy || o.Checkpoints.MemoryPolicy != o.Config.MemoryManagerPolicy {
		return errors.New("the checkpoints are of other policies than the kubelet has")
	}
	for _, containers := range o.Checkpoints.Grants {
		for _, grant := range containers {
			if !stock.recognises(grant) {
				return errors.New("the checkpoints grant CPUs or memory that the node does not have")
			}
		}
	}
	return nil
}

func hasMemoryGroup(zone facts.Zone) bool {
	for _, shares := range []facts.Shares{zone.Apps, zone.Kept, zone.Starting} {
		for _, share := range shares {
			if len(share.Group) > 0 {
				return true
			}
		}
	}
	return false
}

func fingerprint(pods []holder) string {
	var names []types.NamespacedName
	for _, pod := range pods {
		if pod.name.Name != "" && pod.appsHaveGrants() {
			names = append(names, pod.name)
		}
	}
	return ledger.Fingerprint(names)
}

func describeZone(zone Zone, allocatable amounts, use facts.Zone) nrt.Zone {
	described := nrt.Zone{Name: zoneName(zone.ID), Type: "Node"}
	if len(zone.Sockets) == 1 {
		described.Parent = fmt.Sprint("socket-", zone.Sockets[0])
	}
	for _, other := range slices.Sorted(maps.Keys(zone.Distances)) {
		described.Costs = append(described.Costs, nrt.CostInfo{Name: zoneName(other), Value: zone.Distances[other]})
	}
	for _, name := range slices.Sorted(maps.Keys(allocatable)) {
		capacity := max(allocatable[name], zone.Memory[name])
		if name == corev1.ResourceCPU {
			capacity = int64(zone.cpus().Size())
		}
		used := use.Apps.Total(name) + use.Kept.Total(name) + use.Starting.Total(name)
		described.Resources = append(described.Resources, nrt.ResourceInfo{
			Name:        string(name),
			Capacity:    quantity(name, capacity),
			Allocatable: quantity(name, allocatable[name]),
			Available:   quantity(name, allocatable[name]-used),
		})
	}
	return described
}

func zoneName(id int) string { return fmt.Sprint("node-", id) }

func quantity(name corev1.ResourceName, amount int64) resource.Quantity {
	if kubelet.KindOf(name) == kubelet.Memory {
		return *resource.NewQuantity(amount, resource.BinarySI)
	}
	return *resource.NewQuantity(amount, resource.DecimalSI)
}

func (o Observation) kubeletFacts(stock *stock) facts.Kubelet {
	k := facts.Kubelet{
		CPUManagerPolicy:             cmp.Or(o.Config.CPUManagerPolicy, "none"),
		CPUManagerPolicyOptions:      o.Config.CPUManagerPolicyOptions,
		MemoryManagerPolicy:          cmp.Or(o.Config.MemoryManagerPolicy, "None"),
		TopologyManagerPolicyOptions: o.Config.TopologyManagerPolicyOptions,
		ThreadsPerCore:               1,
		ZonelessDevices:              stock.zonelessDevices(),
	}
	var cpus, cores int
	for _, zone := range o.Zones {
		k.ZonesSpanSockets = k.ZonesSpanSockets || len(zone.Sockets) > 1
		for _, core := range zone.Cores {
			cpus += core.Size()
			cores++
			if usable := core.Intersection(stock.cpus).Size(); usable < core.Size() {
				k.CPUsBesideReserved += int64(usable)
			}
		}
	}
	if cores > 0 {
		// The kubelet divides in the same way where cores differ.
		k.ThreadsPerCore = int64(cpus / cores)
	}
	if o.Checkpoints != nil {
		k.AbsentDevices = slices.DeleteFunc(slices.Clone(o.Checkpoints.Plugins), stock.offers)
	}
	return k
}
