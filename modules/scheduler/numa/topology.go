package numa

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

const (
	maxResources    = 32
	unknownDistance = 255
)

// topology is what the two kinds of report have in common.
type topology struct {
	katalyst      bool
	policy        kubelet.Policy
	podScope      bool
	zones         NUMANodeList
	fingerprint   string
	exclusiveOnly bool
}

// setNamedPolicy reads names such as SingleNUMANodePodLevel.
func (t *topology) setNamedPolicy(name string) error {
	stem, podScope := strings.CutSuffix(strings.TrimSuffix(name, "ContainerLevel"), "PodLevel")
	policy, known := map[string]kubelet.Policy{
		"": kubelet.None, "none": kubelet.None, "None": kubelet.None, "BestEffort": kubelet.BestEffort,
		"Restricted": kubelet.Restricted, "SingleNUMANode": kubelet.SingleNUMANode, "Numeric": kubelet.Numeric,
	}[stem]
	if !known {
		return fmt.Errorf("unknown topology policy %q", name)
	}
	t.policy, t.podScope = policy, podScope
	return nil
}

// resources names what some zone has to give.
func (t *topology) resources() []corev1.ResourceName {
	names := sets.New[corev1.ResourceName]()
	for _, zone := range t.zones {
		for _, list := range []corev1.ResourceList{zone.Capacity, zone.Allocatable} {
			for name := range list {
				// Exporters list memory with nothing allocatable when its manager is off.
				kind := kubelet.KindOf(name)
				if amount(list, name) > 0 && kind != kubelet.Unmanaged && (kind != kubelet.Memory || amount(zone.Allocatable, name) > 0) {
					names.Insert(name)
				}
			}
		}
	}
	return sets.List(names)
}

func (t *topology) checkResources() error {
	switch count := len(t.resources()); {
	case count > maxResources:
		return fmt.Errorf("the zones list %d resources, more than the limit of %d", count, maxResources)
	case count == 0 && len(t.zones) > 0:
		return errors.New("the zones list no resources")
	default:
		return nil
	}
}

func amount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	n, _ := kubelet.Amount(name, list[name])
	return n
}

func (t *topology) machine(args settings.NUMA, facts settings.Kubelet) *kubelet.Machine {
	m := &kubelet.Machine{
		Policy: t.policy, PodScope: t.podScope, PreferClosest: facts.PreferClosestNUMANodes,
		PacksCores: facts.ThreadsPerCore <= 2 && !facts.PreferAlignCPUsByUncoreCache,
		Dynamic:    t.katalyst && args.ResourcePluginPolicy == settings.PolicyDynamic,
	}
	if facts.FullPCPUsOnly {
		m.FullCores = facts.ThreadsPerCore
	}
	for _, zone := range t.zones {
		z := kubelet.Zone{ID: zone.NUMAID, Socket: slices.IndexFunc(t.zones, func(first NUMANode) bool { return first.SocketID == zone.SocketID })}
		for _, other := range t.zones {
			cost, known := zone.Costs[other.NUMAID]
			if !known {
				cost = unknownDistance
			}
			z.Distances = append(z.Distances, int64(cost))
		}
		m.Zones = append(m.Zones, z)
	}
	for _, name := range t.resources() {
		r := kubelet.Resource{Name: name, Kind: kubelet.KindOf(name), Aligned: slices.Contains(args.AlignedResources, name)}
		if !m.Dynamic && (r.Kind == kubelet.CPU && facts.CPUManagerPolicy == "none" || r.Kind == kubelet.Memory && facts.MemoryManagerPolicy == "None") {
			continue
		}
		for _, zone := range t.zones {
			allocatable := amount(zone.Allocatable, name)
			r.Allocatable, r.Capacity = append(r.Allocatable, allocatable), append(r.Capacity, max(allocatable, amount(zone.Capacity, name)))
		}
		m.Resources = append(m.Resources, r)
	}
	return m
}

func (t *topology) report(args settings.NUMA, facts settings.Kubelet) *ledger.Report {
	m := t.machine(args, facts)
	report := &ledger.Report{Machine: m, Fingerprint: t.fingerprint, ExclusiveOnly: t.exclusiveOnly}
	report.Used = m.NewUsage(func(r, zone int) int64 {
		return m.Resources[r].Allocatable[zone] - amount(t.zones[zone].Available, m.Resources[r].Name)
	})
	if !t.katalyst {
		return report
	}
	report.Consumers = map[types.UID]kubelet.Usage{}
	for _, zone := range t.zones {
		for uid := range zone.Consumers {
			if _, counted := report.Consumers[uid]; !counted {
				report.Consumers[uid] = m.NewUsage(func(r, zone int) int64 {
					// Shared pods can overcommit a zone, and then free less than they hold.
					name, z := m.Resources[r].Name, t.zones[zone]
					var others int64
					for other, granted := range z.Consumers {
						if other != uid {
							others += amount(granted, name)
						}
					}
					return min(amount(z.Consumers[uid], name), max(0, m.Resources[r].Allocatable[zone]-others))
				})
			}
		}
	}
	return report
}
