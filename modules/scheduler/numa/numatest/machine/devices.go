package machine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/kubelet/cm/topologymanager"
	"k8s.io/kubernetes/pkg/kubelet/cm/topologymanager/bitmask"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
)

// deviceProvider stands in for the device manager, which is tied to the host's
// plugin directory and cannot run here.
type deviceProvider struct {
	affinity topologymanager.Store
	// devices has each kind's devices in order of zone.
	devices map[corev1.ResourceName][]*device
	// choice stands for a plugin's preference among equal devices.
	choice *rand.Rand
}

type device struct {
	id   string
	zone int
	// failed says that the plugin reports it unhealthy. A pod that has it keeps it.
	failed bool
	pod    types.UID
	// containers has those of the pod's containers that were given it.
	containers []string
	// reusable is true while only an init container has had it.
	reusable bool
}

func (d *device) reusableBy(uid types.UID) bool { return d.pod == uid && d.reusable }

func (d *device) usableBy(uid types.UID) bool { return (d.pod == "" && !d.failed) || d.reusableBy(uid) }

// givenTo takes an empty name for any of the pod's containers.
func (d *device) givenTo(uid types.UID, container string) bool {
	return d.pod == uid && (container == "" || slices.Contains(d.containers, container))
}

func newDeviceProvider(zones []Zone) *deviceProvider {
	p := &deviceProvider{devices: map[corev1.ResourceName][]*device{}, choice: rand.New(rand.NewPCG(1, 1))}
	for id, zone := range zones {
		for name, count := range zone.Devices {
			p.setHealthy(name, id, count)
		}
	}
	return p
}

// SetDevices changes how many healthy devices of a kind a zone has, as when a plugin registers or a device fails.
func (m *Machine) SetDevices(name corev1.ResourceName, zone int, count int64) {
	m.devices.setHealthy(name, zone, count)
}

func (p *deviceProvider) setHealthy(name corev1.ResourceName, zone int, count int64) {
	for _, d := range p.devices[name] {
		if d.zone == zone {
			d.failed = count <= 0
			count--
		}
	}
	for range count {
		p.devices[name] = append(p.devices[name], &device{id: fmt.Sprint("device-", len(p.devices[name])), zone: zone})
	}
	slices.SortStableFunc(p.devices[name], func(a, b *device) int { return cmp.Compare(a.zone, b.zone) })
}

// count returns how many of the zone's devices match, for each kind of which any does.
func (p *deviceProvider) count(zone int, match func(*device) bool) Amounts {
	counts := Amounts{}
	for name, devices := range p.devices {
		for _, d := range devices {
			if d.zone == zone && match(d) {
				counts[name]++
			}
		}
	}
	return counts
}

func (p *deviceProvider) GetTopologyHints(_ klog.Logger, pod *corev1.Pod, c *corev1.Container, _ lifecycle.Operation) hints {
	return p.hints(pod.UID, c.Name, c.Resources.Limits)
}

func (p *deviceProvider) GetPodTopologyHints(_ klog.Logger, pod *corev1.Pod, _ lifecycle.Operation) hints {
	return p.hints(pod.UID, "", resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true}))
}

func (p *deviceProvider) hints(uid types.UID, container string, limits corev1.ResourceList) hints {
	all := hints{}
	for name, devices := range p.devices {
		want := limits[name]
		if want.IsZero() {
			continue
		}
		usable := func(d *device) bool { return d.usableBy(uid) }
		required := func(d *device) bool { return d.reusableBy(uid) }
		// After a restart, the hints are for the devices that were given before.
		if given := func(d *device) bool { return d.givenTo(uid, container) }; slices.ContainsFunc(devices, given) {
			usable = given
			required = given
		}
		all[string(name)] = deviceHints(devices, want.Value(), usable, required)
	}
	return all
}

// deviceHints follows the device manager's generateDeviceTopologyHints.
func deviceHints(devices []*device, want int64, isUsable, isRequired func(*device) bool) []topologymanager.TopologyHint {
	var zones []int
	for _, d := range devices {
		zones = append(zones, d.zone)
	}
	zones = slices.Compact(zones)

	// To the topology manager, nil would mean that any zones will do.
	offered := []topologymanager.TopologyHint{}
	narrowest := len(zones)
	bitmask.IterateBitMasks(zones, func(mask bitmask.BitMask) {
		var present, usable int64
		requiredElsewhere := false
		for _, d := range devices {
			if !mask.IsSet(d.zone) {
				requiredElsewhere = requiredElsewhere || isRequired(d)
				continue
			}
			present++
			if isUsable(d) {
				usable++
			}
		}
		if present >= want {
			narrowest = min(narrowest, mask.Count())
		}
		if usable >= want && !requiredElsewhere {
			offered = append(offered, topologymanager.TopologyHint{NUMANodeAffinity: mask})
		}
	})
	for i := range offered {
		offered[i].Preferred = offered[i].NUMANodeAffinity.Count() == narrowest
	}
	return offered
}

func (*deviceProvider) AllocatePod(klog.Logger, *corev1.Pod, lifecycle.Operation) error { return nil }

// Allocate takes reusable devices first, then those in the hinted zones, then any.
func (p *deviceProvider) Allocate(ctx context.Context, pod *corev1.Pod, c *corev1.Container, _ lifecycle.Operation) error {
	mask := p.affinity.GetAffinity(klog.FromContext(ctx), string(pod.UID), c.Name).NUMANodeAffinity
	isPlainInit := !podutil.IsRestartableInitContainer(c) &&
		slices.ContainsFunc(pod.Spec.InitContainers, func(other corev1.Container) bool { return other.Name == c.Name })
	rank := func(d *device) int {
		switch {
		case d.pod != "":
			return 0
		case mask == nil || mask.IsSet(d.zone):
			return 1
		default:
			return 2
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.devices)) {
		if slices.ContainsFunc(p.devices[name], func(d *device) bool { return d.givenTo(pod.UID, c.Name) }) {
			continue
		}
		want := c.Resources.Limits[name]
		usable := slices.DeleteFunc(slices.Clone(p.devices[name]), func(d *device) bool { return !d.usableBy(pod.UID) })
		if int64(len(usable)) < want.Value() {
			return fmt.Errorf("%d of %s wanted, %d available", want.Value(), name, len(usable))
		}
		p.choice.Shuffle(len(usable), func(i, j int) { usable[i], usable[j] = usable[j], usable[i] })
		slices.SortStableFunc(usable, func(a, b *device) int { return rank(a) - rank(b) })
		for _, d := range usable[:want.Value()] {
			d.pod = pod.UID
			d.containers = append(d.containers, c.Name)
			d.reusable = isPlainInit
		}
	}
	return nil
}

func (p *deviceProvider) release(uid types.UID) {
	for _, devices := range p.devices {
		for _, d := range devices {
			if d.pod == uid {
				*d = device{id: d.id, zone: d.zone, failed: d.failed}
			}
		}
	}
}
