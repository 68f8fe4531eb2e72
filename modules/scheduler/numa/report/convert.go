package report

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
)

// unknownDistance is the kernel's value for a zone that cannot be reached.
const unknownDistance = 255

// Settings is what other exporters' reports do not say about a node. It comes from keelson's configuration, and from the Node.
type Settings struct {
	// Dynamic is resourcePluginPolicy dynamic. It applies only to a CustomNodeResource.
	Dynamic          bool
	AlignedResources []corev1.ResourceName
	// These say that the kubelet does not align the resource, even if the report lists it.
	CPUManagerOff, MemoryManagerOff bool
	// CPUManagerOn says that the kubelet aligns CPUs, even if the report has none to allocate.
	CPUManagerOn bool
	// KubeletVersion is the Node's, and may be any text.
	KubeletVersion string
	// NodeDevices is what the Node says of each device.
	NodeDevices  map[corev1.ResourceName]DeviceCount
	ZonedDevices []corev1.ResourceName
	// ReclaimedPods has the pods of the level reclaimed_cores. It may have those of other nodes too.
	ReclaimedPods sets.Set[types.UID]
	// These are as in kubelet.Machine.
	FullCoreThreads int64
	PreferClosest   bool
	PacksCores      bool
	PacksZones      bool
}

// LedgerReport converts the topology, which must have zones.
func (t *Topology) LedgerReport(settings Settings) *ledger.Report {
	if t.Facts != nil {
		settings = settings.withFacts(t.Facts.Kubelet)
	}
	m := t.machine(settings)
	if m.Dynamic && len(settings.ReclaimedPods) > 0 {
		t = t.withoutReclaimed(settings.ReclaimedPods)
	}
	report := &ledger.Report{Machine: m, Fingerprint: t.fingerprint, ExclusiveOnly: t.exclusiveOnly}
	report.Used = m.NewUsage(func(r, zone int) int64 {
		return m.Resources[r].Allocatable[zone] - amountOf(t.Zones[zone].Available, m.Resources[r].Name)
	})
	if t.fromKatalyst {
		report.Consumers = t.consumers(m)
	}
	if t.Exact() {
		t.addShares(report)
	}
	return report
}

// withoutReclaimed is a copy in which reclaimed_cores pods have only their devices. The agent lists
// such a pod with the CPUs of its whole pool, but takes CPUs and memory back for any other pod.
func (t *Topology) withoutReclaimed(reclaimed sets.Set[types.UID]) *Topology {
	trimmed := *t
	trimmed.Zones = nil
	for _, node := range t.Zones {
		listed := node.Consumers
		node.Consumers = map[types.UID]corev1.ResourceList{}
		node.Available = node.Allocatable.DeepCopy()
		for uid, granted := range listed {
			if reclaimed.Has(uid) {
				granted = maps.Clone(granted)
				delete(granted, corev1.ResourceCPU)
				delete(granted, corev1.ResourceMemory)
			}
			node.addConsumer(uid, granted)
		}
		trimmed.Zones = append(trimmed.Zones, node)
	}
	return &trimmed
}

func (t *Topology) machine(settings Settings) *kubelet.Machine {
	m := &kubelet.Machine{
		Policy:          t.Policy,
		PodScope:        t.PodScope,
		FullCoreThreads: settings.FullCoreThreads,
		PreferClosest:   settings.PreferClosest,
		PacksCores:      settings.PacksCores,
		PacksZones:      settings.PacksZones && t.socketsInOrder(),
		Dynamic:         t.fromKatalyst && settings.Dynamic,
	}
	m.HintsOnlyAtDevices = hintsOnlyAtDevices(settings.KubeletVersion)
	if t.Facts != nil {
		m.CPUsBesideReserved = t.Facts.Kubelet.CPUsBesideReserved
		m.AbsentDevices = t.Facts.Kubelet.AbsentDevices
	}
	if t.policyUnknown && !m.Dynamic && len(t.Zones) > 1 {
		// Every policy admits a container that the strictest one admits.
		m.Policy = kubelet.SingleNUMANode
		m.PolicyAssumed = true
	}
	for i, node := range t.Zones {
		m.Zones = append(m.Zones, t.zone(node))
		if node.shares.LeftItsGroup {
			m.LeftTheirGroups |= 1 << i
		}
	}
	for _, name := range t.resourceNames() {
		kind := kubelet.KindOf(name)
		if !m.Dynamic && t.managerOff(kind, settings) {
			continue
		}
		r := kubelet.Resource{Name: name, Kind: kind, Aligned: slices.Contains(settings.AlignedResources, name)}
		for _, node := range t.Zones {
			allocatable := amountOf(node.Allocatable, name)
			r.Allocatable = append(r.Allocatable, allocatable)
			r.Capacity = append(r.Capacity, max(allocatable, amountOf(node.Capacity, name)))
		}
		m.Resources = append(m.Resources, r)
	}
	t.reconcileDevices(m, settings)
	return m
}

// socketsInOrder reports whether the sockets are known, and numbered in the order of their zones, as the model takes them to be.
func (t *Topology) socketsInOrder() bool {
	withCPUs := slices.DeleteFunc(slices.Clone(t.Zones), func(zone NUMANode) bool { return amountOf(zone.Capacity, corev1.ResourceCPU) == 0 })
	if slices.ContainsFunc(withCPUs, func(zone NUMANode) bool { return zone.SocketID == "" }) {
		return false
	}
	return slices.IsSortedFunc(withCPUs, func(a, b NUMANode) int {
		return cmp.Or(cmp.Compare(len(a.SocketID), len(b.SocketID)), cmp.Compare(a.SocketID, b.SocketID))
	})
}

// managerOff reports whether the kubelet leaves a kind of resource unaligned although the report lists it.
func (t *Topology) managerOff(kind kubelet.Kind, settings Settings) bool {
	switch kind {
	case kubelet.CPU:
		// Without the static policy, the kubelet tells exporters that no CPU is allocatable.
		noCPUs := t.allocatable(corev1.ResourceCPU) == 0
		return settings.CPUManagerOff || (noCPUs && !settings.CPUManagerOn)
	case kubelet.Memory:
		return settings.MemoryManagerOff
	default:
		return false
	}
}

// allocatable sums a resource over the zones.
func (t *Topology) allocatable(name corev1.ResourceName) (sum int64) {
	for _, node := range t.Zones {
		sum += amountOf(node.Allocatable, name)
	}
	return sum
}

func (t *Topology) zone(node NUMANode) kubelet.Zone {
	// A socket's name can be any text, so the index of its first zone stands for it.
	socket := slices.IndexFunc(t.Zones, func(other NUMANode) bool { return other.SocketID == node.SocketID })
	zone := kubelet.Zone{ID: node.NUMAID, Socket: socket}
	for _, other := range t.Zones {
		cost, known := node.Costs[other.NUMAID]
		if !known {
			cost = unknownDistance
		}
		zone.Distances = append(zone.Distances, int64(cost))
	}
	return zone
}

func (t *Topology) consumers(m *kubelet.Machine) map[types.UID]kubelet.Usage {
	usages := map[types.UID]kubelet.Usage{}
	for _, node := range t.Zones {
		for uid := range node.Consumers {
			if _, counted := usages[uid]; counted {
				continue
			}
			usages[uid] = m.NewUsage(func(r, zone int) int64 { return t.Zones[zone].freedBy(uid, m.Resources[r].Name) })
		}
	}
	return usages
}

// freedBy is how much of a resource would be free again without a pod. That is
// less than the pod was granted if shared_cores pods overcommit the zone.
func (n *NUMANode) freedBy(uid types.UID, name corev1.ResourceName) int64 {
	left := amountOf(n.Allocatable, name)
	for other, granted := range n.Consumers {
		if other != uid {
			left -= amountOf(granted, name)
		}
	}
	return min(amountOf(n.Consumers[uid], name), max(0, left))
}
