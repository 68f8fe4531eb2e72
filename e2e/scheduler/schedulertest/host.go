package schedulertest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
	"k8s.io/kubernetes/pkg/kubelet/checkpointmanager"
	cpustate "k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/state"
	devicestate "k8s.io/kubernetes/pkg/kubelet/cm/devicemanager/checkpoint"
	memorystate "k8s.io/kubernetes/pkg/kubelet/cm/memorymanager/state"
	"k8s.io/utils/cpuset"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/checkpoint"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/compose"
)

// Host shows a simulated machine to "keelson report" as a real node would: in
// sysfs, the kubelet's checkpoints, its pod-resources socket and its /configz.
type Host struct {
	podresources.UnimplementedPodResourcesListerServer
	Node    *corev1.Node
	Machine *machine.Machine
	// Dir holds the directories kubelet and sys.
	Dir string

	t       testing.TB
	cluster *Cluster
	shown   atomic.Pointer[compose.Observation]
	server  *grpc.Server
}

// NewHost registers a Node, and starts its stand-in for a kubelet.
func NewHost(t testing.TB, c *Cluster, name string, spec machine.Spec) *Host {
	m, err := machine.New(spec)
	Must(t, err)
	// A socket's path must be short.
	dir, err := os.MkdirTemp("", "host")
	Must(t, err)
	h := &Host{Machine: m, Dir: dir, t: t, cluster: c}
	configz := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]compose.KubeletConfig{"kubeletconfig": h.shown.Load().Config})
	}))
	t.Cleanup(func() {
		configz.Close()
		h.StopKubelet()
		Must(t, os.RemoveAll(dir))
	})
	h.Node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	h.Node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
	h.Node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(configz.Listener.Addr().(*net.TCPAddr).Port)
	Must(t, c.Create(t.Context(), h.Node))
	h.Show()
	h.writeSysfs()
	h.StartKubelet()
	return h
}

// StartKubelet makes the socket.
func (h *Host) StartKubelet() {
	socket := filepath.Join(h.Dir, "kubelet/pod-resources/kubelet.sock")
	Must(h.t, os.MkdirAll(filepath.Dir(socket), 0o700))
	listener, err := new(net.ListenConfig).Listen(h.t.Context(), "unix", socket)
	Must(h.t, err)
	server := grpc.NewServer()
	podresources.RegisterPodResourcesListerServer(server, h)
	go func() { _ = server.Serve(listener) }()
	h.server = server
}

// StopKubelet removes it.
func (h *Host) StopKubelet() { h.server.Stop() }

// List is a method of the pod-resources service.
func (h *Host) List(context.Context, *podresources.ListPodResourcesRequest) (*podresources.ListPodResourcesResponse, error) {
	return &podresources.ListPodResourcesResponse{PodResources: h.shown.Load().Listed}, nil
}

// GetAllocatableResources is another.
func (h *Host) GetAllocatableResources(context.Context, *podresources.AllocatableResourcesRequest) (*podresources.AllocatableResourcesResponse, error) {
	return h.shown.Load().Allocatable, nil
}

// Run binds a pod to the node, admits it, and frees its init containers' memory.
func (h *Host) Run(namespace string, pod *corev1.Pod) *corev1.Pod {
	pod.Namespace = namespace
	pod.UID = ""
	pod.Spec.NodeName = h.Node.Name
	pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	Must(h.t, h.cluster.Create(h.t.Context(), pod))
	if rejection := h.Machine.Admit(h.t.Context(), pod); rejection != nil {
		h.t.Fatal(rejection)
	}
	h.Machine.Start(pod.UID)
	h.Show()
	return pod
}

// KillPlugins takes away every device. Like the kubelet, it writes no checkpoint for that.
func (h *Host) KillPlugins() {
	o := *h.shown.Load()
	o.Allocatable = &podresources.AllocatableResourcesResponse{CpuIds: o.Allocatable.CpuIds, Memory: o.Allocatable.Memory}
	h.shown.Store(&o)
}

// Show has the socket and the checkpoints say what the machine now holds. The files are in the form of the kubelet that we link.
func (h *Host) Show() {
	o := h.Machine.Observe(h.Node.Name)
	h.shown.Store(&o)
	cpus := cpustate.CPUManagerCheckpointData{PolicyName: o.Checkpoints.CPUPolicy, Entries: map[string]map[string]string{}}
	memory := memorystate.MemoryManagerCheckpointData{PolicyName: o.Checkpoints.MemoryPolicy, Entries: memorystate.ContainerMemoryAssignments{}}
	memory.MachineState = memorystate.NUMANodeMap{}
	for id, zone := range o.Checkpoints.Zones {
		tables := map[corev1.ResourceName]*memorystate.MemoryTable{}
		for name, granted := range zone.Granted {
			tables[name] = &memorystate.MemoryTable{Reserved: uint64(granted)}
		}
		memory.MachineState[id] = &memorystate.NUMANodeState{Cells: zone.Cells, MemoryMap: tables}
	}
	var devices []devicestate.PodDevicesEntry
	for uid, containers := range o.Checkpoints.Grants {
		pod := string(uid)
		cpus.Entries[pod] = map[string]string{}
		memory.Entries[pod] = map[string][]memorystate.Block{}
		for container, grant := range containers {
			cpus.Entries[pod][container] = grant.CPUs.String()
			for _, block := range grant.Memory {
				memory.Entries[pod][container] = append(memory.Entries[pod][container],
					memorystate.Block{Type: block.Resource, Size: uint64(block.Size), NUMAAffinity: block.Zones})
			}
			for name, ids := range grant.Devices {
				devices = append(devices, devicestate.PodDevicesEntry{
					PodUID: pod, ContainerName: container, ResourceName: string(name), DeviceIDs: devicestate.DevicesPerNUMA{0: ids},
				})
			}
		}
	}
	plugins := map[string][]string{}
	for _, name := range o.Checkpoints.Plugins {
		plugins[string(name)] = []string{}
	}
	h.writeCheckpoint(checkpoint.DeviceFile, devicestate.New(devices, plugins))
	h.writeCheckpoint(checkpoint.CPUFile, &cpustate.CPUManagerCheckpoint{CheckpointData: cpus})
	h.writeCheckpoint(checkpoint.MemoryFile, &memorystate.MemoryManagerCheckpoint{CheckpointData: memory})
}

func (h *Host) writeCheckpoint(name string, content checkpointmanager.Checkpoint) {
	data, err := content.MarshalCheckpoint()
	Must(h.t, err)
	h.Write("kubelet/"+name, string(data))
}

// Write replaces a file under Dir all at once, as the kubelet does.
func (h *Host) Write(name, content string) {
	path := filepath.Join(h.Dir, name)
	Must(h.t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(h.t, os.WriteFile(path+".new", []byte(content), 0o600))
	Must(h.t, os.Rename(path+".new", path))
}

func (h *Host) writeSysfs() {
	write := func(content string, format string, args ...any) {
		h.Write("sys/devices/system/"+fmt.Sprintf(format, args...), content+"\n")
	}
	zones := h.shown.Load().Zones
	var online cpuset.CPUSet
	for _, zone := range zones {
		cpus := cpuset.New().Union(zone.Cores...)
		online = online.Union(cpus)
		write(cpus.String(), "node/node%d/cpulist", zone.ID)
		write(fmt.Sprintf("Node %d MemTotal:  %d kB", zone.ID, zone.Memory[corev1.ResourceMemory]>>10), "node/node%d/meminfo", zone.ID)
		var distances []string
		for other := range zones {
			distances = append(distances, fmt.Sprint(zone.Distances[other]))
		}
		write(strings.Join(distances, " "), "node/node%d/distance", zone.ID)
		for _, core := range zone.Cores {
			for _, cpu := range core.List() {
				write(core.String(), "cpu/cpu%d/topology/thread_siblings_list", cpu)
				write(fmt.Sprint(zone.ID), "cpu/cpu%d/topology/physical_package_id", cpu)
			}
		}
	}
	write(fmt.Sprint("0-", len(zones)-1), "node/online")
	write(online.String(), "cpu/online")
}
