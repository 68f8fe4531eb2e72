// Package machine runs the kubelet's own topology manager and its static CPU and
// memory policies on made-up hardware. Only devices are our reading of the rules.
package machine

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/go-logr/logr"
	cadvisor "github.com/google/cadvisor/lib/model"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/kubelet/cm/cpumanager"
	cpustate "k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/state"
	cputopology "k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/topology"
	"k8s.io/kubernetes/pkg/kubelet/cm/memorymanager"
	memorystate "k8s.io/kubernetes/pkg/kubelet/cm/memorymanager/state"
	"k8s.io/kubernetes/pkg/kubelet/cm/topologymanager"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
	"k8s.io/utils/cpuset"
)

// HugePages is the one size of hugepage that machines have.
const HugePages corev1.ResourceName = "hugepages-2Mi"

// Spec describes the hardware and the kubelet's settings.
type Spec struct {
	Policy, Scope  string
	Zones          []Zone
	ThreadsPerCore int
	// ZonesPerSocket must divide the number of zones. 0 means 1.
	ZonesPerSocket int
	NoCPUManager   bool
	StaticMemory   bool
	FullPCPUsOnly  bool
	PreferClosest  bool
}

// Zone is one NUMA node. Memory does not include the hugepages.
type Zone struct {
	CPUs, ReservedCPUs                int
	Memory, ReservedMemory, HugePages int64
	Devices                           map[corev1.ResourceName]int64
}

// Distance makes neighbouring pairs of zones closer than the rest.
func Distance(from, to int) int64 {
	switch {
	case from == to:
		return 10
	case from/2 == to/2:
		return 12
	default:
		return 21
	}
}

// Machine is not safe for concurrent use.
type Machine struct {
	Spec
	topology topologymanager.Manager
	layout   *cputopology.CPUTopology
	cpu      cpuProvider
	memory   memoryProvider
	devices  *deviceProvider
	pods     map[types.UID]*corev1.Pod
}

// Standard is a node of the sandbox: two zones of 16 CPUs, one reserved in each, and 64 GiB to give in each.
func Standard(policy, scope string) Spec {
	zone := Zone{CPUs: 16, ReservedCPUs: 1, Memory: 65 << 30, ReservedMemory: 1 << 30}
	return Spec{Policy: policy, Scope: scope, Zones: []Zone{zone, zone}, ThreadsPerCore: 2, StaticMemory: true}
}

// DefaultKubelet is Standard with every manager off, as a kubelet has them unless it is told otherwise.
func DefaultKubelet() Spec {
	spec := Standard("none", "container")
	spec.NoCPUManager = true
	spec.StaticMemory = false
	return spec
}

// New returns an empty machine.
func New(spec Spec) (*Machine, error) {
	log := logr.Discard()
	m := &Machine{Spec: spec, pods: map[types.UID]*corev1.Pod{}, devices: newDeviceProvider(spec.Zones)}
	m.cpu.state = cpustate.NewMemoryState(log)
	m.memory.state = memorystate.NewMemoryState(log)
	if err := m.newManagers(); err != nil {
		return nil, err
	}
	return m, errors.Join(m.cpu.policy.Start(log, m.cpu.state), m.memory.policy.Start(log, m.memory.state))
}

// newManagers replaces all that a kubelet keeps only in memory.
func (m *Machine) newManagers() (err error) {
	log := logr.Discard()
	info, reservedCPUs, reservedMemory := hardware(m.Spec)
	m.layout, err = cputopology.Discover(log, info)
	if err != nil {
		return err
	}
	options := map[string]string{topologymanager.PreferClosestNUMANodes: strconv.FormatBool(m.PreferClosest)}
	m.topology, err = topologymanager.NewManager(log, info.Topology, m.Policy, m.Scope, options)
	if err != nil {
		return err
	}
	m.devices.affinity = m.topology
	m.cpu.policy, err = m.newCPUPolicy(reservedCPUs)
	if err != nil {
		return err
	}
	m.memory.policy = memorymanager.NewPolicyNone(log)
	if m.StaticMemory {
		m.memory.policy, err = memorymanager.NewPolicyStatic(log, info, reservedMemory, m.topology)
		if err != nil {
			return err
		}
	}
	// The kubelet adds its hint providers in this order.
	m.topology.AddHintProvider(log, m.devices)
	m.topology.AddHintProvider(log, m.cpu)
	m.topology.AddHintProvider(log, m.memory)
	return nil
}

func (m *Machine) newCPUPolicy(reserved cpuset.CPUSet) (cpumanager.Policy, error) {
	if m.NoCPUManager {
		return cpumanager.NewNonePolicy(nil)
	}
	options := map[string]string{cpumanager.FullPCPUsOnlyOption: strconv.FormatBool(m.FullPCPUsOnly)}
	return cpumanager.NewStaticPolicy(logr.Discard(), m.layout, reserved.Size(), reserved, m.topology, options)
}

type memoryByZone = map[int]map[corev1.ResourceName]uint64

func hardware(spec Spec) (info *cadvisor.MachineInfo, reservedCPUs cpuset.CPUSet, reservedMemory memoryByZone) {
	zonesPerSocket := max(1, spec.ZonesPerSocket)
	// The CPU policy takes sockets to be equal, and otherwise hands out reserved CPUs.
	if slices.ContainsFunc(spec.Zones, func(z Zone) bool { return z.CPUs != spec.Zones[0].CPUs }) {
		zonesPerSocket = len(spec.Zones)
	}
	info = &cadvisor.MachineInfo{NumSockets: len(spec.Zones) / zonesPerSocket}
	reservedMemory = memoryByZone{}
	for id, zone := range spec.Zones {
		node := cadvisor.Node{
			Id: id, Memory: uint64(zone.Memory + zone.HugePages),
			HugePages: []cadvisor.HugePagesInfo{{PageSize: 2048, NumPages: uint64(zone.HugePages >> 21)}},
		}
		for other := range spec.Zones {
			node.Distances = append(node.Distances, uint64(Distance(id, other)))
		}
		cpus := make([]int, zone.CPUs)
		for i := range cpus {
			cpus[i] = info.NumCores + i
		}
		for core := range slices.Chunk(cpus, max(1, spec.ThreadsPerCore)) {
			node.Cores = append(node.Cores, cadvisor.Core{Id: core[0], SocketID: id / zonesPerSocket, Threads: core})
		}
		info.Topology = append(info.Topology, node)
		info.NumCores += zone.CPUs
		reservedCPUs = reservedCPUs.Union(cpuset.New(cpus[:zone.ReservedCPUs]...))
		reservedMemory[id] = map[corev1.ResourceName]uint64{corev1.ResourceMemory: uint64(zone.ReservedMemory)}
	}
	return info, reservedCPUs, reservedMemory
}

// Rejection is the kubelet's refusal of a pod.
type Rejection struct{ Reason, Message string }

func (r *Rejection) Error() string { return r.Reason + ": " + r.Message }

// Admit gives the pod its resources. If it rejects the pod, it frees what it had given so far.
func (m *Machine) Admit(ctx context.Context, pod *corev1.Pod) *Rejection {
	m.pods[pod.UID] = pod.DeepCopy()
	rejection := m.admit(ctx, pod)
	if rejection != nil {
		m.Release(pod.UID)
	}
	return rejection
}

func (m *Machine) admit(ctx context.Context, pod *corev1.Pod) *Rejection {
	// The managers append to the pod's slices.
	attributes := &lifecycle.PodAdmitAttributes{Pod: pod.DeepCopy(), Operation: lifecycle.AddOperation}
	result := m.topology.Admit(klog.NewContext(ctx, logr.Discard()), attributes)
	if result.Admit {
		return nil
	}
	return &Rejection{Reason: result.Reason, Message: result.Message}
}

// Start frees the memory of the pod's init containers, as starting its app does.
func (m *Machine) Start(uid types.UID) {
	if pod := m.pods[uid]; pod != nil {
		pod.Status.Phase = corev1.PodRunning
		for _, c := range pod.Spec.InitContainers {
			if !podutil.IsRestartableInitContainer(&c) {
				m.memory.policy.RemoveContainer(logr.Discard(), m.memory.state, string(uid), c.Name)
			}
		}
	}
}

// Release frees all that the pod holds.
func (m *Machine) Release(uid types.UID) {
	pod := m.pods[uid]
	if pod == nil {
		return
	}
	log := logr.Discard()
	for c := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		// Neither can fail on state that is held in memory.
		_ = m.cpu.policy.RemoveContainer(log, m.cpu.state, string(uid), c.Name)
		m.topology.AddContainer(log, pod, c, string(uid))
		_ = m.topology.RemoveContainer(log, string(uid))
		m.memory.policy.RemoveContainer(log, m.memory.state, string(uid), c.Name)
	}
	m.devices.release(uid)
	delete(m.pods, uid)
}
