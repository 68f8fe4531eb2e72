package report

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
)

// This file reads what keelson's own reporter adds to a NodeResourceTopology.

// Exact reports whether the report says what each pod has, init containers included.
func (t *Topology) Exact() bool { return t.Facts != nil && t.Facts.Problem == "" }

// checkShares makes sure that the shares account for all that is in use. Whatever they left out would look free once its pod was gone.
func (t *Topology) checkShares() error {
	for _, zone := range t.Zones {
		lists := []facts.Shares{zone.shares.Apps, zone.shares.Kept, zone.shares.Starting}
		for name := range zone.Allocatable {
			var sum int64
			for _, shares := range lists {
				sum += shares.Total(name)
			}
			used := amountOf(zone.Allocatable, name) - amountOf(zone.Available, name)
			if kubelet.KindOf(name) != kubelet.Unmanaged && (used%unitOf(name) != 0 || sum != used/unitOf(name)) {
				return fmt.Errorf("zone %d: the pods' shares of %s do not add up to what is in use", zone.NUMAID, name)
			}
		}
		for _, shares := range lists {
			for _, share := range shares {
				if err := t.checkShare(zone, share); err != nil {
					return fmt.Errorf("zone %d: %w", zone.NUMAID, err)
				}
			}
		}
	}
	return nil
}

func (t *Topology) checkShare(zone NUMANode, share facts.Share) error {
	for name := range share.Amounts {
		if _, listed := zone.Allocatable[name]; !listed {
			return fmt.Errorf("a pod has %.64q, which the zone does not list", name)
		}
	}
	if len(share.Group) > 0 && (len(share.Group) < 2 || t.maskOf(share.Group).Width() != len(share.Group)) {
		return errors.New("a memory group must name several of the report's zones, once each")
	}
	return nil
}

// unitOf is what one of a share's amounts is in the model's units.
func unitOf(name corev1.ResourceName) int64 {
	if name == corev1.ResourceCPU {
		return 1000
	}
	return 1
}

func (t *Topology) maskOf(ids []int) (set kubelet.Mask) {
	for i, zone := range t.Zones {
		if slices.Contains(ids, zone.NUMAID) {
			set |= 1 << i
		}
	}
	return set
}

// addShares tells the ledger what each pod has.
func (t *Topology) addShares(report *ledger.Report) {
	m := report.Machine
	report.Consumers = map[types.UID]kubelet.Usage{}
	report.Init = map[types.UID]ledger.InitUsage{}
	for _, zone := range t.Zones {
		var paired int64
		if t.Facts.Kubelet.ThreadsPerCore == 2 {
			paired = 2 * zone.shares.FreeCores
		}
		report.PairedCPUs = append(report.PairedCPUs, paired)
		for _, shares := range []facts.Shares{zone.shares.Apps, zone.shares.Kept, zone.shares.Starting} {
			for uid := range shares {
				if _, done := report.Consumers[uid]; done {
					continue
				}
				init := ledger.InitUsage{
					Kept:     t.usageOf(m, func(z facts.Zone) facts.Share { return z.Kept[uid] }),
					Starting: t.usageOf(m, func(z facts.Zone) facts.Share { return z.Starting[uid] }),
				}
				apps := t.usageOf(m, func(z facts.Zone) facts.Share { return z.Apps[uid] })
				report.Consumers[uid] = apps.Plus(init.Kept).Plus(init.Starting)
				report.Init[uid] = init
			}
		}
	}
}

func (t *Topology) usageOf(m *kubelet.Machine, share func(facts.Zone) facts.Share) kubelet.Usage {
	var groups []kubelet.Mask
	hasAny := false
	for _, zone := range t.Zones {
		part := share(zone.shares)
		hasAny = hasAny || len(part.Amounts) > 0
		if set := t.maskOf(part.Group); set != 0 && !slices.Contains(groups, set) {
			groups = append(groups, set)
		}
	}
	var used kubelet.Usage
	if hasAny {
		used = m.NewUsage(func(r, zone int) int64 {
			name := m.Resources[r].Name
			return unitOf(name) * share(t.Zones[zone].shares).Amounts[name]
		})
	}
	for _, set := range groups {
		used = used.WithMemoryGroup(set)
	}
	return used
}

// withFacts replaces what the configuration says of a kubelet by what its node has reported.
func (s Settings) withFacts(k facts.Kubelet) Settings {
	s.CPUManagerOn = k.CPUManagerPolicy == facts.StaticCPUs
	s.CPUManagerOff = !s.CPUManagerOn
	s.MemoryManagerOff = k.MemoryManagerPolicy != facts.StaticMemory
	s.PreferClosest = isOn(k.TopologyManagerPolicyOptions, "prefer-closest-numa-nodes")
	s.FullCoreThreads = 0
	if isOn(k.CPUManagerPolicyOptions, "full-pcpus-only") {
		s.FullCoreThreads = k.ThreadsPerCore
	}
	otherOrder := isOn(k.CPUManagerPolicyOptions, "prefer-align-cpus-by-uncorecache") ||
		isOn(k.CPUManagerPolicyOptions, "distribute-cpus-across-cores")
	s.PacksCores = k.ThreadsPerCore <= 2 && !otherOrder && !k.ZonesSpanSockets
	s.PacksZones = s.PacksCores && !isOn(k.CPUManagerPolicyOptions, "distribute-cpus-across-numa") &&
		!isOn(k.CPUManagerPolicyOptions, "align-by-socket")
	s.ZonedDevices = slices.DeleteFunc(slices.Clone(s.ZonedDevices), func(name corev1.ResourceName) bool {
		return slices.Contains(k.ZonelessDevices, name)
	})
	return s
}

func isOn(options map[string]string, name string) bool {
	on, _ := strconv.ParseBool(options[name])
	return on
}
