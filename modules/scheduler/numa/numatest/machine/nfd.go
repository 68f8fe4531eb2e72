package machine

import (
	"math/rand/v2"
	"slices"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// NFD writes a machine's reports as Node Feature Discovery's topology updater does. It
// knows only the devices that were healthy when it started, and keeps no order in its lists.
type NFD struct {
	machine *Machine
	node    string
	devices sets.Set[*device]
	order   *rand.Rand
}

// StartNFD starts an exporter for the node of that name.
func (m *Machine) StartNFD(node string, order *rand.Rand) *NFD {
	return &NFD{machine: m, node: node, devices: m.healthyDevices(), order: order}
}

// Stale reports whether the healthy devices are no longer those that the exporter knows.
func (e *NFD) Stale() bool { return !e.devices.Equal(e.machine.healthyDevices()) }

func (m *Machine) healthyDevices() sets.Set[*device] {
	found := sets.New[*device]()
	for _, devices := range m.devices.devices {
		for _, d := range devices {
			if healthy(d) {
				found.Insert(d)
			}
		}
	}
	return found
}

// Report is what the exporter would write now.
func (e *NFD) Report() *nrt.NodeResourceTopology { return e.write(view{knows: e.devices.Has}) }

// HalfDone returns what it would write during the admission of a pod that has just been admitted. The kubelet
// lists a pod before it grants it anything, and the exporter reads that list whenever a checkpoint changes.
func (e *NFD) HalfDone(uid types.UID) (reports []*nrt.NodeResourceTopology) {
	for grants := range len(e.machine.grants(uid, e.devices.Has)) {
		reports = append(reports, e.write(view{knows: e.devices.Has, halfDone: uid, grantsDone: grants}))
	}
	return reports
}

func (e *NFD) write(v view) *nrt.NodeResourceTopology {
	report := e.machine.nrt(e.node, v)
	shuffle(e.order, report.Zones)
	for i := range report.Zones {
		zone := &report.Zones[i]
		// It lists CPUs that cannot be allocated only in a zone that has nothing else.
		if len(zone.Resources) > 1 {
			zone.Resources = slices.DeleteFunc(zone.Resources, func(r nrt.ResourceInfo) bool {
				return r.Name == string(corev1.ResourceCPU) && r.Allocatable.IsZero()
			})
		}
		shuffle(e.order, zone.Resources)
	}
	return report
}

func shuffle[T any](r *rand.Rand, list []T) {
	r.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}
