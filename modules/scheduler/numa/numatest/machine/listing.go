package machine

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	memorystate "k8s.io/kubernetes/pkg/kubelet/cm/memorymanager/state"
)

// view is how much of the truth an exporter sees.
type view struct {
	knows func(*device) bool
	// halfDone, if set, is a pod of which only the first grantsDone grants have been made.
	halfDone   types.UID
	grantsDone int
}

func wholeTruth() view { return view{knows: healthy} }

func healthy(d *device) bool { return !d.failed }

// grant is what one manager gave one container. It has either CPUs or devices by zone, or blocks of memory.
type grant struct {
	zones  []Amounts
	blocks []memorystate.Block
}

// grants lists a pod's grants in the order in which they were made. Like
// the kubelet's pod-resources service, it leaves out plain init containers.
func (m *Machine) grants(uid types.UID, knows func(*device) bool) (grants []grant) {
	for c, kind := range podutil.ContainerIter(&m.pods[uid].Spec, podutil.InitContainers|podutil.Containers) {
		if kind == podutil.InitContainers && !podutil.IsRestartableInitContainer(c) {
			continue
		}
		devices := m.noAmounts()
		for zone := range devices {
			devices[zone] = m.devices.count(zone, func(d *device) bool { return knows(d) && d.givenTo(uid, c.Name) })
		}
		cpus := m.noAmounts()
		set, _ := m.cpu.state.GetCPUSet(string(uid), c.Name)
		for _, cpu := range set.UnsortedList() {
			cpus[m.layout.CPUDetails[cpu].NUMANodeID][corev1.ResourceCPU]++
		}
		grants = append(grants, grant{zones: devices}, grant{zones: cpus}, grant{blocks: m.memory.state.GetMemoryBlocks(string(uid), c.Name)})
	}
	return slices.DeleteFunc(grants, func(g grant) bool {
		return len(g.blocks) == 0 && !slices.ContainsFunc(g.zones, func(zone Amounts) bool { return len(zone) > 0 })
	})
}

// listed is what an exporter learns from the kubelet of each pod, zone by zone.
func (m *Machine) listed(v view) map[*corev1.Pod][]Amounts {
	listed := map[*corev1.Pod][]Amounts{}
	free := m.noAmounts()
	for zone := range free {
		free[zone] = m.Allocatable(zone)
	}
	for _, uid := range slices.Sorted(maps.Keys(m.pods)) {
		zones := m.noAmounts()
		listed[m.pods[uid]] = zones
		grants := m.grants(uid, v.knows)
		if uid == v.halfDone {
			grants = grants[:v.grantsDone]
		}
		for _, g := range grants {
			for zone, amounts := range g.zones {
				for name, amount := range amounts {
					zones[zone][name] += amount
				}
			}
			splitInZoneOrder(g.blocks, zones, free)
		}
	}
	return listed
}

// splitInZoneOrder splits each block of memory over its zones, as exporters do.
func splitInZoneOrder(blocks []memorystate.Block, zones, free []Amounts) {
	for _, block := range blocks {
		rest := int64(block.Size)
		for _, zone := range block.NUMAAffinity {
			part := min(rest, free[zone][block.Type])
			zones[zone][block.Type] += part
			free[zone][block.Type] -= part
			rest -= part
		}
	}
}
