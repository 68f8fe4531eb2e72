package numa

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/nodes"
)

func readCNR(obj *nodes.CustomNodeResource) (*topology, error) {
	var status struct {
		TopologyZone   []*katalyst.TopologyZone `json:"topologyZone"`
		TopologyPolicy string                   `json:"topologyPolicy"`
	}
	if len(obj.Status) > 0 {
		if err := json.Unmarshal(obj.Status, &status); err != nil {
			return nil, fmt.Errorf("status: %w", err)
		}
	}
	zones, err := TopologyZonesToNUMANodeList(status.TopologyZone)
	t := &topology{katalyst: true, zones: zones}
	return t, errors.Join(err, t.setNamedPolicy(status.TopologyPolicy), t.checkResources())
}

// TopologyZonesToNUMANodeList reads the zones of a CustomNodeResource.
func TopologyZonesToNUMANodeList(zones []*katalyst.TopologyZone) (list NUMANodeList, _ error) {
	distances := map[int]string{}
	for _, socket := range zones {
		if socket == nil || socket.Type != katalyst.TopologyTypeSocket {
			continue
		}
		for _, zone := range socket.Children {
			if zone == nil || zone.Type != katalyst.TopologyTypeNuma {
				continue
			}
			node, err := numaNodeOf(socket.Name, zone)
			if err != nil {
				return nil, fmt.Errorf("zone %q: %w", zone.Name, err)
			}
			list = append(list, node)
			if i := slices.IndexFunc(zone.Attributes, func(a katalyst.Attribute) bool { return a.Name == "numa_distance" }); i >= 0 {
				distances[node.NUMAID] = zone.Attributes[i].Value
			}
		}
	}
	if err := list.sortAndCheck(); err != nil {
		return nil, err
	}
	for i, node := range list {
		if err := list[i].setCosts(distances[node.NUMAID], list); err != nil {
			return nil, fmt.Errorf("zone %d: numa_distance: %w", node.NUMAID, err)
		}
	}
	return list, nil
}

// TopologyZonesToNUMANodeMap is the same, by NUMAID.
func TopologyZonesToNUMANodeMap(zones []*katalyst.TopologyZone) (map[int]NUMANode, error) {
	list, err := TopologyZonesToNUMANodeList(zones)
	byID := make(map[int]NUMANode, len(list))
	for _, node := range list {
		byID[node.NUMAID] = node
	}
	return byID, err
}

func numaNodeOf(socket string, zone *katalyst.TopologyZone) (NUMANode, error) {
	id, err := zoneID(zone.Name)
	if err != nil {
		return NUMANode{}, err
	}
	node := NUMANode{
		SocketID: socket, NUMAID: id, Costs: map[int]int{}, Consumers: map[types.UID]corev1.ResourceList{},
		Capacity: ptr.Deref(zone.Resources.Capacity, nil), Allocatable: ptr.Deref(zone.Resources.Allocatable, nil),
	}
	if err := errors.Join(checkAmounts(node.Capacity), checkAmounts(node.Allocatable)); err != nil {
		return node, err
	}
	node.Available = node.Allocatable.DeepCopy()
	for _, allocation := range zone.Allocations {
		if allocation == nil {
			continue
		}
		parts, granted := strings.Split(allocation.Consumer, "/"), ptr.Deref(allocation.Requests, nil)
		if len(parts) != 3 {
			return node, fmt.Errorf("consumer %q is not namespace/name/uid", allocation.Consumer)
		}
		if err := checkAmounts(granted); err != nil {
			return node, fmt.Errorf("consumer %q: %w", allocation.Consumer, err)
		}
		uid := types.UID(parts[2])
		node.Consumers[uid] = quota.Add(node.Consumers[uid], granted)
		for name, free := range node.Available {
			if free.Sub(granted[name]); free.Sign() < 0 {
				free = resource.Quantity{}
			}
			node.Available[name] = free
		}
	}
	return node, nil
}

// setCosts reads a row of the kernel's table, which has one entry for each zone
// in order. If zones were left out of the report, position is taken as id.
func (n *NUMANode) setCosts(row string, all NUMANodeList) error {
	entries := strings.FieldsFunc(row, func(r rune) bool { return r == ',' || r == ' ' })
	for id, entry := range entries {
		cost, err := strconv.ParseUint(entry, 10, 16)
		if err != nil {
			return err
		}
		if len(entries) == len(all) {
			id = all[id].NUMAID
		}
		n.Costs[id] = int(cost)
	}
	return nil
}
