//go:build node

package node_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/k8stopologyawareschedwg/podfingerprint"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/node/guest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
)

// exporter writes the node's NodeResourceTopology. It counts the devices only when it starts.
type exporter interface {
	images(*testing.T) []string
	start(*testing.T, *realNode)
	restart(*testing.T, *realNode)
}

func newExporter() exporter {
	if binary := os.Getenv("NFD_TOPOLOGY_UPDATER"); binary != "" {
		return realNFD{binary: binary, chart: os.Getenv("NFD_CHART")}
	}
	return &standInExporter{}
}

// realNFD is Node Feature Discovery's topology updater, installed by its chart with the values that the docs give.
type realNFD struct{ binary, chart string }

func (e realNFD) images(t *testing.T) []string {
	dir := t.TempDir()
	install(t, dir, "bin/nfd-topology-updater", e.binary)
	return []string{writeImage(t, "docker.io/library/nfd:test", dir, v1.Config{Env: []string{"PATH=/bin", "GOMAXPROCS=2"}})}
}

func (e realNFD) start(t *testing.T, n *realNode) {
	n.tool(t, "helm", "install", "nfd", e.chart, "--namespace", "nfd", "--create-namespace", "--wait",
		"--values", "../../deploy/nfd-values.yaml",
		"--set", "image.repository=nfd,image.tag=test,image.pullPolicy=Never",
		"--set", "master.enable=false,worker.enable=false,gc.enable=false,topologyUpdater.createCRDs=false")
}

func (realNFD) restart(t *testing.T, n *realNode) {
	Must(t, n.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace("nfd")))
}

// standInExporter reports what the real kubelet's pod-resources service says, every second.
type standInExporter struct {
	allocatable atomic.Pointer[podresources.AllocatableResourcesResponse]
}

func (*standInExporter) images(*testing.T) []string { return nil }

func (e *standInExporter) start(t *testing.T, n *realNode) {
	e.restart(t, n)
	var written *nrt.NodeResourceTopology
	// An error leaves the last report in place, as while the kubelet restarts.
	go wait.UntilWithContext(t.Context(), func(ctx context.Context) {
		pods, err := n.guest.PodResources(ctx)
		if err != nil {
			return
		}
		report := reportOf(e.allocatable.Load(), pods.PodResources)
		if reflect.DeepEqual(report, written) {
			return
		}
		object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(report)
		if err == nil && manifest.Apply(ctx, n, &unstructured.Unstructured{Object: object}) == nil {
			written = report
		}
	}, time.Second)
}

func (e *standInExporter) restart(t *testing.T, n *realNode) {
	allocatable, err := n.guest.Allocatable(t.Context())
	Must(t, err)
	e.allocatable.Store(allocatable)
}

// holdings is what the kubelet can grant, or what it has granted to a container.
type holdings interface {
	GetCpuIds() []int64
	GetDevices() []*podresources.ContainerDevices
	GetMemory() []*podresources.ContainerMemory
}

// amountsIn relies on the policy single-numa-node, under which nothing is in several zones.
func amountsIn(zone int64, h holdings) machine.Amounts {
	amounts := machine.Amounts{}
	for _, cpu := range h.GetCpuIds() {
		if cpu/guest.CPUsPerZone == zone {
			amounts[corev1.ResourceCPU]++
		}
	}
	for _, devices := range h.GetDevices() {
		if devices.Topology.Nodes[0].ID == zone {
			amounts[corev1.ResourceName(devices.ResourceName)] += int64(len(devices.DeviceIds))
		}
	}
	for _, memory := range h.GetMemory() {
		if memory.Topology.Nodes[0].ID == zone {
			amounts[corev1.ResourceName(memory.MemoryType)] += int64(memory.Size)
		}
	}
	return amounts
}

func reportOf(total holdings, pods []*podresources.PodResources) *nrt.NodeResourceTopology {
	fingerprint := podfingerprint.NewFingerprint(len(pods))
	for _, pod := range pods {
		_ = fingerprint.AddPod(pod) // It never fails.
	}
	report := &nrt.NodeResourceTopology{
		TypeMeta:   metav1.TypeMeta{APIVersion: nrt.SchemeGroupVersion.String(), Kind: "NodeResourceTopology"},
		ObjectMeta: metav1.ObjectMeta{Name: guest.Node},
		Attributes: nrt.AttributeList{
			{Name: "topologyManagerPolicy", Value: "single-numa-node"},
			{Name: podfingerprint.Attribute, Value: fingerprint.Sign()},
		},
	}
	for id := range int64(guest.Zones) {
		allocatable := amountsIn(id, total)
		capacity := maps.Clone(allocatable)
		capacity[corev1.ResourceCPU] = guest.CPUsPerZone
		free := maps.Clone(allocatable)
		for _, pod := range pods {
			for _, container := range pod.Containers {
				for name, amount := range amountsIn(id, container) {
					free[name] -= amount
				}
			}
		}
		zone := nrt.Zone{Name: fmt.Sprint("node-", id), Type: "Node"}
		for _, name := range slices.Sorted(maps.Keys(allocatable)) {
			zone.Resources = append(zone.Resources, nrt.ResourceInfo{
				Name:        string(name),
				Capacity:    capacity.List()[name],
				Allocatable: allocatable.List()[name],
				Available:   free.List()[name],
			})
		}
		report.Zones = append(report.Zones, zone)
	}
	return report
}
