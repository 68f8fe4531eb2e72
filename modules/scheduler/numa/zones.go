package numa

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// NUMANode is one zone as a report describes it.
type NUMANode struct {
	SocketID                         string
	NUMAID                           int
	Capacity, Allocatable, Available corev1.ResourceList
	// Costs holds the distance to each zone, by NUMAID.
	Costs map[int]int
	// Consumers holds what each pod was granted here. Only Katalyst reports it.
	Consumers map[types.UID]corev1.ResourceList
}

// NUMANodeList is in order of NUMAID.
type NUMANodeList []NUMANode

func zoneID(text string) (int, error) {
	id, err := strconv.Atoi(text)
	if err != nil || id < 0 || id >= kubelet.MaxZones {
		return 0, fmt.Errorf("the id must be a number from 0 to %d", kubelet.MaxZones-1)
	}
	return id, nil
}

func checkAmounts(list corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if _, ok := kubelet.Amount(name, list[name]); !ok && kubelet.KindOf(name) != kubelet.Unmanaged {
			return fmt.Errorf("the amount of %s is negative or too large", name)
		}
	}
	return nil
}

func (l NUMANodeList) sortAndCheck() error {
	slices.SortFunc(l, func(a, b NUMANode) int { return cmp.Compare(a.NUMAID, b.NUMAID) })
	for i, node := range l {
		if i > 0 && node.NUMAID == l[i-1].NUMAID {
			return fmt.Errorf("zone %d is listed twice", node.NUMAID)
		}
	}
	return nil
}
