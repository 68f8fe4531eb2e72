// Package report reads the two kinds of topology report, NodeResourceTopology and
// Katalyst's CustomNodeResource, and turns either into the ledger's terms.
package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// maxResources bounds the size of a usage, and so the cost of every prediction for the node.
const maxResources = 32

// Topology is a valid report of either kind.
type Topology struct {
	Policy   kubelet.Policy
	PodScope bool
	Zones    NUMANodeList
	// Reclaimed is the allocatable resources of the whole node in a CustomNodeResource, which has the reclaimed ones.
	Reclaimed corev1.ResourceList

	// Facts is nil unless keelson's own reporter, of a version that we can read, wrote the report.
	Facts *facts.Node

	// policyUnknown says that Katalyst's agent has not reported the kubelet's policy. Policy is then None.
	policyUnknown bool
	// fromKatalyst says that the report is a CustomNodeResource, which lists each zone's consumers.
	fromKatalyst bool
	// These two are as in ledger.Report. Only a NodeResourceTopology has them.
	fingerprint   string
	exclusiveOnly bool
}

// NUMANode is one zone as a report describes it.
type NUMANode struct {
	SocketID                         string
	NUMAID                           int
	Capacity, Allocatable, Available corev1.ResourceList
	// Costs holds the distance to each zone, by NUMAID.
	Costs map[int]int
	// Consumers holds what each pod was granted in this zone. Only Katalyst reports it.
	Consumers map[types.UID]corev1.ResourceList

	// shares is empty unless the report is exact.
	shares facts.Zone
}

// NUMANodeList is in order of NUMAID.
type NUMANodeList []NUMANode

// sort puts the zones in order, and returns an error if two have the same id.
func (l NUMANodeList) sort() error {
	slices.SortFunc(l, func(a, b NUMANode) int { return cmp.Compare(a.NUMAID, b.NUMAID) })
	for i := 1; i < len(l); i++ {
		if l[i].NUMAID == l[i-1].NUMAID {
			return fmt.Errorf("zone %d is listed twice", l[i].NUMAID)
		}
	}
	return nil
}

func parseZoneID(text string) (int, error) {
	id, err := strconv.Atoi(text)
	if err != nil || id < 0 || id >= kubelet.MaxZones {
		return 0, fmt.Errorf("the id must be a number from 0 to %d", kubelet.MaxZones-1)
	}
	return id, nil
}

// parsePolicyName reads a name that has both the policy and the scope, such as SingleNUMANodePodLevel.
func parsePolicyName(name string) (policy kubelet.Policy, podScope bool, err error) {
	stem, podScope := strings.CutSuffix(strings.TrimSuffix(name, "ContainerLevel"), "PodLevel")
	switch stem {
	case "", "none", "None":
		return kubelet.None, podScope, nil
	case "BestEffort":
		return kubelet.BestEffort, podScope, nil
	case "Restricted":
		return kubelet.Restricted, podScope, nil
	case "SingleNUMANode":
		return kubelet.SingleNUMANode, podScope, nil
	case "Numeric":
		return kubelet.Numeric, podScope, nil
	default:
		return kubelet.None, false, fmt.Errorf("unknown topology policy %q", name)
	}
}

// amountOf is in the model's units. It ignores an amount out of range, which checkAmounts reports.
func amountOf(list corev1.ResourceList, name corev1.ResourceName) int64 {
	amount, _ := kubelet.Amount(name, list[name])
	return amount
}

func checkAmounts(lists ...corev1.ResourceList) error {
	for _, list := range lists {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if _, ok := kubelet.Amount(name, list[name]); !ok && kubelet.KindOf(name) != kubelet.Unmanaged {
				return fmt.Errorf("the amount of %s is negative or too large", name)
			}
		}
	}
	return nil
}

// resourceNames lists, in order, the resources that a kubelet could align and that some zone has.
func (t *Topology) resourceNames() []corev1.ResourceName {
	names := sets.New[corev1.ResourceName]()
	for _, zone := range t.Zones {
		for name := range zone.Allocatable {
			if kubelet.KindOf(name) != kubelet.Unmanaged && amountOf(zone.Allocatable, name) > 0 {
				names.Insert(name)
			}
		}
		for name := range zone.Capacity {
			// Memory is left out here. When the memory manager is off, exporters list its capacity with nothing allocatable.
			kind := kubelet.KindOf(name)
			if (kind == kubelet.CPU || kind == kubelet.Device) && amountOf(zone.Capacity, name) > 0 {
				names.Insert(name)
			}
		}
	}
	return sets.List(names)
}

func (t *Topology) checkResources() error {
	count := len(t.resourceNames())
	if count > maxResources {
		return fmt.Errorf("the zones list %d resources, more than the limit of %d", count, maxResources)
	}
	if count == 0 && len(t.Zones) > 0 {
		return errors.New("the zones list no resources")
	}
	return nil
}
