package compose

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/checkpoint"
)

// division hands out the stock. Each CPU and device counts once, for the first container that claims it.
type division struct {
	*stock
	use          []facts.Zone
	takenCPUs    sets.Set[int]
	takenDevices sets.Set[deviceID]
	memoryClaims []memoryClaim
	// These two are by the zone's ID. claimed is the memory that has been handed out so far.
	accounts map[int]checkpoint.ZoneMemory
	claimed  map[int]amounts
}

type memoryClaim struct {
	checkpoint.Block
	uid types.UID
	to  list
}

type deviceID struct {
	name corev1.ResourceName
	id   string
}

// list picks one of a zone's lists of shares.
type list func(facts.Zone) facts.Shares

func apps(zone facts.Zone) facts.Shares { return zone.Apps }

func kept(zone facts.Zone) facts.Shares { return zone.Kept }

func starting(zone facts.Zone) facts.Shares { return zone.Starting }

// divide works out each pod's share of each zone. accounts is nil without the checkpoints.
func (s *stock) divide(pods []holder, accounts map[int]checkpoint.ZoneMemory) []facts.Zone {
	d := division{stock: s, takenCPUs: sets.New[int](), takenDevices: sets.New[deviceID](), accounts: accounts, claimed: map[int]amounts{}}
	for _, zone := range s.zones {
		d.use = append(d.use, facts.Zone{Apps: facts.Shares{}, Kept: facts.Shares{}, Starting: facts.Shares{}})
		d.claimed[zone.ID] = amounts{}
	}
	for _, pod := range pods {
		// Apps come first, so that what they have reused of an init container's counts as theirs.
		for _, plainInit := range []bool{false, true} {
			for _, container := range slices.Sorted(maps.Keys(pod.grants)) {
				if pod.isPlainInit(container) == plainInit {
					d.claimContainer(pod, container)
				}
			}
		}
	}
	// A block in one zone can be nowhere else, so one that spans zones takes what is left.
	slices.SortStableFunc(d.memoryClaims, func(a, b memoryClaim) int { return len(a.Zones) - len(b.Zones) })
	for _, claim := range d.memoryClaims {
		d.claimMemory(claim.uid, claim.Block, claim.to)
	}
	for i, zone := range s.zones {
		for _, core := range zone.Cores {
			if core.IsSubsetOf(s.cpus) && !d.takenCPUs.HasAny(core.UnsortedList()...) {
				d.use[i].FreeCores++
			}
		}
	}
	return d.use
}

func (d *division) claimContainer(pod holder, container string) {
	var to, memoryTo list = apps, apps
	if pod.isPlainInit(container) {
		to, memoryTo = kept, starting
		if pod.regranted() {
			memoryTo = kept
		}
	}
	grant := pod.grants[container]
	for _, cpu := range grant.CPUs.UnsortedList() {
		if zone, known := d.zoneOfCPU[cpu]; known && d.cpus.Contains(cpu) && !d.takenCPUs.Has(cpu) {
			d.takenCPUs.Insert(cpu)
			to(d.use[zone]).Add(pod.uid, corev1.ResourceCPU, 1)
		}
	}
	for name, ids := range grant.Devices {
		for _, id := range ids {
			// A device that has failed is neither allocatable nor in use.
			zone, healthy := d.zoneOfDevice[name][id]
			if device := (deviceID{name: name, id: id}); healthy && zone != noZone && !d.takenDevices.Has(device) {
				d.takenDevices.Insert(device)
				to(d.use[zone]).Add(pod.uid, name, 1)
			}
		}
	}
	for _, block := range grant.Memory {
		d.memoryClaims = append(d.memoryClaims, memoryClaim{Block: block, uid: pod.uid, to: memoryTo})
	}
}

// regranted reports whether each plain init container has memory although the app has started, as after a restart of the kubelet.
func (h holder) regranted() bool {
	for _, c := range h.pod.Spec.InitContainers {
		if h.isPlainInit(c.Name) && (h.grants[c.Name] == nil || len(h.grants[c.Name].Memory) == 0) {
			return false
		}
	}
	return h.pod.Status.Phase == corev1.PodRunning
}

// claimMemory splits a block over its zones. The kubelet notes no block's split, only how much each zone has granted in all.
// It frees memory from the first zone on, so what it still counts for pods that have gone is in the first zones.
// The memory of the pods that stay is in the last.
func (d *division) claimMemory(uid types.UID, block checkpoint.Block, to list) {
	rest := block.Size
	take := func(id int, most int64) {
		zone := d.index(id)
		if zone == noZone {
			return
		}
		part := max(0, min(rest, most, d.allocatable[zone][block.Resource]-d.claimed[id][block.Resource]))
		d.claimed[id][block.Resource] += part
		rest -= part
		to(d.use[zone]).Add(uid, block.Resource, part)
		if len(block.Zones) > 1 {
			to(d.use[zone]).SetGroup(uid, block.Zones)
		}
	}
	for _, id := range slices.Backward(block.Zones) {
		take(id, d.accounts[id].Granted[block.Resource]-d.claimed[id][block.Resource])
	}
	// Without the checkpoints, the best guess is the order in which the kubelet fills zones.
	for _, id := range block.Zones {
		take(id, rest)
	}
}
