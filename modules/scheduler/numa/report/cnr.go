package report

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"
)

// FromCNRStatus reads the status of a CustomNodeResource, which may be empty.
// It decodes only the fields that it needs, so an error in any other does no harm.
func FromCNRStatus(data json.RawMessage) (*Topology, error) {
	var status struct {
		TopologyZone   []*katalyst.TopologyZone `json:"topologyZone"`
		TopologyPolicy string                   `json:"topologyPolicy"`
	}
	if err := Unmarshal(data, &status); err != nil {
		return nil, fmt.Errorf("status: %w", err)
	}
	zones, err := TopologyZonesToNUMANodeList(status.TopologyZone)
	if err != nil {
		return nil, err
	}
	policy, podScope, err := parsePolicyName(status.TopologyPolicy)
	if err != nil {
		return nil, err
	}
	t := &Topology{Policy: policy, PodScope: podScope, Zones: zones, fromKatalyst: true}
	// The CRD's default is "none". An agent that does report this policy writes "None".
	t.policyUnknown = status.TopologyPolicy == "" || status.TopologyPolicy == "none"
	t.Reclaimed = readAllocatable(data)
	if err := t.checkResources(); err != nil {
		return nil, err
	}
	return t, nil
}

// readAllocatable returns nothing for amounts that cannot be read. That keeps
// reclaimed pods off the node, and is no reason to keep other pods off too.
func readAllocatable(data json.RawMessage) corev1.ResourceList {
	var status struct {
		Resources struct {
			Allocatable corev1.ResourceList `json:"allocatable"`
		} `json:"resources"`
	}
	if Unmarshal(data, &status) != nil || checkAmounts(status.Resources.Allocatable) != nil {
		return nil
	}
	return status.Resources.Allocatable
}

// TopologyZonesToNUMANodeList reads the NUMA zones of a CustomNodeResource, which are the children of its sockets.
func TopologyZonesToNUMANodeList(zones []*katalyst.TopologyZone) (NUMANodeList, error) {
	var list NUMANodeList
	distances := map[int]string{}
	for _, socket := range zones {
		if socket == nil || socket.Type != katalyst.TopologyTypeSocket {
			continue
		}
		for _, zone := range socket.Children {
			if zone == nil || zone.Type != katalyst.TopologyTypeNuma {
				continue
			}
			node, err := readCNRZone(socket.Name, zone)
			if err != nil {
				return nil, fmt.Errorf("zone %q: %w", zone.Name, err)
			}
			list = append(list, node)
			distances[node.NUMAID] = attributeOf(zone, "numa_distance")
		}
	}
	if err := list.sort(); err != nil {
		return nil, err
	}
	for i, node := range list {
		if err := list[i].readCosts(distances[node.NUMAID], list); err != nil {
			return nil, fmt.Errorf("zone %d: numa_distance: %w", node.NUMAID, err)
		}
	}
	return list, nil
}

// TopologyZonesToNUMANodeMap is TopologyZonesToNUMANodeList with the zones by their NUMAID.
func TopologyZonesToNUMANodeMap(zones []*katalyst.TopologyZone) (map[int]NUMANode, error) {
	list, err := TopologyZonesToNUMANodeList(zones)
	if err != nil {
		return nil, err
	}
	byID := make(map[int]NUMANode, len(list))
	for _, node := range list {
		byID[node.NUMAID] = node
	}
	return byID, nil
}

func attributeOf(zone *katalyst.TopologyZone, name string) string {
	for _, attribute := range zone.Attributes {
		if attribute.Name == name {
			return attribute.Value
		}
	}
	return ""
}

func readCNRZone(socket string, zone *katalyst.TopologyZone) (NUMANode, error) {
	id, err := parseZoneID(zone.Name)
	if err != nil {
		return NUMANode{}, err
	}
	node := NUMANode{
		SocketID:    socket,
		NUMAID:      id,
		Capacity:    ptr.Deref(zone.Resources.Capacity, nil),
		Allocatable: ptr.Deref(zone.Resources.Allocatable, nil),
		Costs:       map[int]int{},
		Consumers:   map[types.UID]corev1.ResourceList{},
	}
	if err := checkAmounts(node.Capacity, node.Allocatable); err != nil {
		return NUMANode{}, err
	}
	node.Available = node.Allocatable.DeepCopy()
	for _, allocation := range zone.Allocations {
		if allocation == nil {
			continue
		}
		if err := node.addAllocation(allocation); err != nil {
			return NUMANode{}, err
		}
	}
	return node, nil
}

func (n *NUMANode) addAllocation(allocation *katalyst.Allocation) error {
	parts := strings.Split(allocation.Consumer, "/")
	if len(parts) != 3 {
		return fmt.Errorf("consumer %q is not namespace/name/uid", allocation.Consumer)
	}
	granted := ptr.Deref(allocation.Requests, nil)
	if err := checkAmounts(granted); err != nil {
		return fmt.Errorf("consumer %q: %w", allocation.Consumer, err)
	}
	n.addConsumer(types.UID(parts[2]), granted)
	return nil
}

func (n *NUMANode) addConsumer(uid types.UID, granted corev1.ResourceList) {
	n.Consumers[uid] = quota.Add(n.Consumers[uid], granted)
	for name, free := range n.Available {
		free.Sub(granted[name])
		if free.Sign() < 0 {
			// shared_cores pods can overcommit a zone.
			free = resource.Quantity{}
		}
		n.Available[name] = free
	}
}

// readCosts reads a row of the kernel's table of distances, which has an entry for each zone in
// order. If the row is not as long as the list of zones, an entry's position is taken to be the id.
func (n *NUMANode) readCosts(row string, all NUMANodeList) error {
	entries := strings.FieldsFunc(row, func(r rune) bool { return r == ',' || r == ' ' })
	for position, entry := range entries {
		cost, err := strconv.ParseUint(entry, 10, 16)
		if err != nil {
			return err
		}
		id := position
		if len(entries) == len(all) {
			id = all[position].NUMAID
		}
		n.Costs[id] = int(cost)
	}
	return nil
}
