package machine

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/k8stopologyawareschedwg/podfingerprint"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// List converts amounts to quantities.
func (a Amounts) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range a {
		list[name] = *resource.NewQuantity(amount, resource.BinarySI)
	}
	return list
}

// NRT is the report that a faultless NodeResourceTopology exporter would write now.
func (m *Machine) NRT(node string) *nrt.NodeResourceTopology { return m.nrt(node, wholeTruth()) }

func (m *Machine) nrt(node string, v view) *nrt.NodeResourceTopology {
	listed := m.listed(v)
	fingerprint := podfingerprint.NewFingerprint(len(listed))
	for pod := range listed {
		_ = fingerprint.AddPod(pod) // It never fails.
	}
	report := &nrt.NodeResourceTopology{
		TypeMeta:   metav1.TypeMeta{APIVersion: nrt.SchemeGroupVersion.String(), Kind: "NodeResourceTopology"},
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Attributes: nrt.AttributeList{
			{Name: "topologyManagerPolicy", Value: m.Policy},
			{Name: "topologyManagerScope", Value: m.Scope},
			{Name: podfingerprint.Attribute, Value: fingerprint.Sign()},
		},
	}
	for id := range m.Zones {
		zone := nrt.Zone{Name: fmt.Sprint("node-", id), Type: "Node"}
		for other := range m.Zones {
			zone.Costs = append(zone.Costs, nrt.CostInfo{Name: fmt.Sprint("node-", other), Value: Distance(id, other)})
		}
		available := m.allocatable(id, v)
		for _, zones := range listed {
			for name, amount := range zones[id] {
				available[name] -= amount
			}
		}
		capacity := m.capacity(id, v).List()
		allocatable := m.allocatable(id, v).List()
		free := available.List()
		for _, name := range slices.Sorted(maps.Keys(capacity)) {
			zone.Resources = append(zone.Resources, nrt.ResourceInfo{
				Name: string(name), Capacity: capacity[name], Allocatable: allocatable[name], Available: free[name],
			})
		}
		report.Zones = append(report.Zones, zone)
	}
	return report
}

// CNR is the report that Katalyst's agent would write now.
func (m *Machine) CNR(node string) *katalyst.CustomNodeResource {
	report := &katalyst.CustomNodeResource{
		TypeMeta:   metav1.TypeMeta{APIVersion: katalyst.SchemeGroupVersion.String(), Kind: "CustomNodeResource"},
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Status:     katalyst.CustomNodeResourceStatus{TopologyPolicy: m.katalystPolicy()},
	}
	listed := m.listed(wholeTruth())
	for id := range m.Zones {
		var distances []string
		for other := range m.Zones {
			distances = append(distances, strconv.FormatInt(Distance(id, other), 10))
		}
		zone := &katalyst.TopologyZone{
			Type: katalyst.TopologyTypeNuma, Name: strconv.Itoa(id),
			Resources:  katalyst.Resources{Capacity: new(m.Capacity(id).List()), Allocatable: new(m.Allocatable(id).List())},
			Attributes: []katalyst.Attribute{{Name: "numa_distance", Value: strings.Join(distances, ",")}},
		}
		for pod, zones := range listed {
			if len(zones[id]) > 0 {
				zone.Allocations = append(zone.Allocations, &katalyst.Allocation{
					Consumer: pod.Namespace + "/" + pod.Name + "/" + string(pod.UID), Requests: new(zones[id].List()),
				})
			}
		}
		slices.SortFunc(zone.Allocations, func(a, b *katalyst.Allocation) int { return strings.Compare(a.Consumer, b.Consumer) })
		report.Status.TopologyZone = append(report.Status.TopologyZone,
			&katalyst.TopologyZone{Type: katalyst.TopologyTypeSocket, Name: zone.Name, Children: []*katalyst.TopologyZone{zone}})
	}
	return report
}

func (m *Machine) katalystPolicy() katalyst.TopologyPolicy {
	level := katalyst.TopologyPolicy("ContainerLevel")
	if m.Scope == "pod" {
		level = "PodLevel"
	}
	switch m.Policy {
	case "single-numa-node":
		return "SingleNUMANode" + level
	case "restricted":
		return "Restricted" + level
	case "best-effort":
		return "BestEffort" + level
	default:
		return "None"
	}
}
