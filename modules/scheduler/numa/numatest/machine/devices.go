package machine

import (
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
	devices  map[corev1.ResourceName][]*device
	// choice stands for a plugin's preference among equal devices.
	choice *rand.Rand
}

type device struct {
	zone int
	pod  types.UID
	// reusable is true while only an init container has had it.
	reusable bool
}

func (d *device) reusableBy(uid types.UID) bool { return d.pod == uid && d.reusable }

func (d *device) usableBy(uid types.UID) bool { return d.pod == "" || d.reusableBy(uid) }

func newDeviceProvider(zones []Zone, affinity topologymanager.Store) *deviceProvider {
	p := &deviceProvider{
		affinity: affinity,
		devices:  map[corev1.ResourceName][]*device{},
		choice:   rand.New(rand.NewPCG(1, 1)),
	}
	for id, zone := range zones {
		for name, count := range zone.Devices {
			for range count {
				p.devices[name] = append(p.devices[name], &device{zone: id})
			}
		}
	}
	return p
}

func (p *deviceProvider) GetTopologyHints(_ klog.Logger, pod *corev1.Pod, c *corev1.Container, _ lifecycle.Operation) hints {
	return p.hints(pod.UID, c.Resources.Limits)
}

func (p *deviceProvider) GetPodTopologyHints(_ klog.Logger, pod *corev1.Pod, _ lifecycle.Operation) hints {
	return p.hints(pod.UID, resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true}))
}

func (p *deviceProvider) hints(uid types.UID, limits corev1.ResourceList) hints {
	all := hints{}
	for name, devices := range p.devices {
		if want := limits[name]; !want.IsZero() {
			all[string(name)] = deviceHints(devices, uid, want.Value())
		}
	}
	return all
}

// deviceHints follows the device manager's generateDeviceTopologyHints.
func deviceHints(devices []*device, uid types.UID, want int64) []topologymanager.TopologyHint {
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
		reusableElsewhere := false
		for _, d := range devices {
			if !mask.IsSet(d.zone) {
				reusableElsewhere = reusableElsewhere || d.reusableBy(uid)
				continue
			}
			present++
			if d.usableBy(uid) {
				usable++
			}
		}
		if present >= want {
			narrowest = min(narrowest, mask.Count())
		}
		if usable >= want && !reusableElsewhere {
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
		want := c.Resources.Limits[name]
		usable := slices.DeleteFunc(slices.Clone(p.devices[name]), func(d *device) bool { return !d.usableBy(pod.UID) })
		if int64(len(usable)) < want.Value() {
			return fmt.Errorf("%d of %s wanted, %d available", want.Value(), name, len(usable))
		}
		p.choice.Shuffle(len(usable), func(i, j int) { usable[i], usable[j] = usable[j], usable[i] })
		slices.SortStableFunc(usable, func(a, b *device) int { return rank(a) - rank(b) })
		for _, d := range usable[:want.Value()] {
			d.pod = pod.UID
			d.reusable = isPlainInit
		}
	}
	return nil
}

func (p *deviceProvider) release(uid types.UID) {
	for _, devices := range p.devices {
		for _, d := range devices {
			if d.pod == uid {
				*d = device{zone: d.zone}
			}
		}
	}
}
