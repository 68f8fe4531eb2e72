package machine

import (
	"slices"
	"strconv"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/kubelet/cm/cpumanager"
	"k8s.io/kubernetes/pkg/kubelet/cm/topologymanager"

	"github.com/keelson-io/keelson/modules/scheduler/reporter/checkpoint"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/compose"
)

// OwnReport is the report that keelson's reporter would write now. The reporter's own code composes it.
func (m *Machine) OwnReport(node string) *nrt.NodeResourceTopology {
	report, err := compose.Report(m.Observe(node))
	if err != nil {
		// A machine is never seen in the middle of an admission.
		panic(err)
	}
	return report
}

// Observe is what keelson's reporter would read on the machine.
func (m *Machine) Observe(node string) compose.Observation {
	o := compose.Observation{
		Node: node,
		Config: compose.KubeletConfig{
			TopologyManagerPolicy:        m.Policy,
			TopologyManagerScope:         m.Scope,
			TopologyManagerPolicyOptions: map[string]string{topologymanager.PreferClosestNUMANodes: strconv.FormatBool(m.PreferClosest)},
			CPUManagerPolicy:             m.cpu.policy.Name(),
			CPUManagerPolicyOptions:      map[string]string{cpumanager.FullPCPUsOnlyOption: strconv.FormatBool(m.FullPCPUsOnly)},
			MemoryManagerPolicy:          m.memory.policy.Name(),
		},
		Allocatable: m.allocatableResources(),
		Checkpoints: m.checkpoints(),
		Pods:        m.Pods(),
	}
	for id := range m.Zones {
		zone := compose.Zone{ID: id, Sockets: m.layout.CPUDetails.SocketsInNUMANodes(id).List(), Distances: map[int]int64{}, Memory: m.Capacity(id)}
		for _, core := range m.layout.CPUDetails.CoresInNUMANodes(id).List() {
			zone.Cores = append(zone.Cores, m.layout.CPUDetails.CPUsInCores(core))
		}
		for other := range m.Zones {
			zone.Distances[other] = Distance(id, other)
		}
		o.Zones = append(o.Zones, zone)
	}
	for _, pod := range o.Pods {
		o.Listed = append(o.Listed, listPod(pod, o.Checkpoints.Grants[pod.UID]))
	}
	return o
}

func listPod(pod *corev1.Pod, grants map[string]*checkpoint.Grant) *podresources.PodResources {
	listed := &podresources.PodResources{Namespace: pod.Namespace, Name: pod.Name}
	for c, kind := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		grant := grants[c.Name]
		if grant == nil || (kind == podutil.InitContainers && !podutil.IsRestartableInitContainer(c)) {
			continue
		}
		container := &podresources.ContainerResources{Name: c.Name}
		for _, cpu := range grant.CPUs.List() {
			container.CpuIds = append(container.CpuIds, int64(cpu))
		}
		for name, ids := range grant.Devices {
			container.Devices = append(container.Devices, &podresources.ContainerDevices{ResourceName: string(name), DeviceIds: ids})
		}
		for _, block := range grant.Memory {
			container.Memory = append(container.Memory,
				&podresources.ContainerMemory{MemoryType: string(block.Resource), Size: uint64(block.Size), Topology: inZones(block.Zones...)})
		}
		listed.Containers = append(listed.Containers, container)
	}
	return listed
}

func inZones(ids ...int) *podresources.TopologyInfo {
	topology := &podresources.TopologyInfo{}
	for _, id := range ids {
		topology.Nodes = append(topology.Nodes, &podresources.NUMANode{ID: int64(id)})
	}
	return topology
}

func (m *Machine) allocatableResources() *podresources.AllocatableResourcesResponse {
	all := &podresources.AllocatableResourcesResponse{}
	if !m.NoCPUManager {
		_, reserved, _ := hardware(m.Spec)
		for _, cpu := range m.layout.CPUDetails.CPUs().Difference(reserved).List() {
			all.CpuIds = append(all.CpuIds, int64(cpu))
		}
	}
	for _, block := range m.memory.policy.GetAllocatableMemory(m.memory.state) {
		all.Memory = append(all.Memory,
			&podresources.ContainerMemory{MemoryType: string(block.Type), Size: block.Size, Topology: inZones(block.NUMAAffinity...)})
	}
	for name, devices := range m.devices.devices {
		for _, d := range devices {
			if healthy(d) {
				all.Devices = append(all.Devices,
					&podresources.ContainerDevices{ResourceName: string(name), DeviceIds: []string{d.id}, Topology: inZones(d.zone)})
			}
		}
	}
	return all
}

func (m *Machine) checkpoints() *checkpoint.State {
	state := &checkpoint.State{CPUPolicy: m.cpu.policy.Name(), MemoryPolicy: m.memory.policy.Name(), Grants: checkpoint.Grants{}}
	for uid, containers := range m.cpu.state.GetCPUAssignments() {
		for container, cpus := range containers {
			state.Grants.Of(types.UID(uid), container).CPUs = cpus
		}
	}
	for uid, containers := range m.memory.state.GetMemoryAssignments() {
		for container, blocks := range containers {
			grant := state.Grants.Of(types.UID(uid), container)
			for _, block := range blocks {
				grant.Memory = append(grant.Memory, checkpoint.Block{Resource: block.Type, Size: int64(block.Size), Zones: block.NUMAAffinity})
			}
		}
	}
	state.Zones = checkpoint.ZonesOf(m.memory.state.GetMachineState())
	for name, devices := range m.devices.devices {
		if len(devices) > 0 {
			state.Plugins = append(state.Plugins, name)
		}
		for _, d := range devices {
			for _, container := range d.containers {
				grant := state.Grants.Of(d.pod, container)
				grant.Devices[name] = append(grant.Devices[name], d.id)
			}
		}
	}
	slices.Sort(state.Plugins)
	return state
}
