package report

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// DeviceCount is a Node's capacity of a device, and its allocatable amount.
type DeviceCount struct{ All, Healthy int64 }

// reconcileDevices holds the report's devices against the Node's. Node Feature Discovery counts them only
// when it starts, so it misses a plugin that registers later, a device that fails, and time-slicing.
func (t *Topology) reconcileDevices(m *kubelet.Machine, settings Settings) {
	for i, r := range m.Resources {
		onNode, listed := settings.NodeDevices[r.Name]
		if !listed {
			continue
		}
		reported := t.allocatable(r.Name)
		m.Resources[i].Drift = onNode.Healthy - reported
		// The kubelet counts failed devices too when it decides how many zones it prefers. Any zone may have them.
		for zone := range r.Capacity {
			r.Capacity[zone] += max(0, onNode.All-max(reported, onNode.Healthy))
		}
	}
	if !zonesCanRejectDevices(m) {
		// Only the Node's total matters, and NodeResourcesFit checks that.
		m.Resources = slices.DeleteFunc(m.Resources, func(r kubelet.Resource) bool { return r.Drift != 0 })
		return
	}
	for _, r := range m.Resources {
		if r.Drift > 0 {
			// For a larger request, we cannot tell how many zones the kubelet would prefer.
			m.StaleDevices = append(m.StaleDevices, kubelet.StaleDevice{Name: r.Name, Most: slices.Max(r.Allocatable)})
		}
	}
	for _, name := range settings.ZonedDevices {
		if settings.NodeDevices[name].Healthy > 0 && m.ResourceIndex(name) < 0 {
			m.StaleDevices = append(m.StaleDevices, kubelet.StaleDevice{Name: name})
		}
	}
}

// hintsOnlyAtDevices cannot tell for an older kubelet, as some of those have the change as a backport.
func hintsOnlyAtDevices(kubeletVersion string) bool {
	parsed, err := version.ParseGeneric(kubeletVersion)
	return err == nil && parsed.AtLeast(version.MajorMinor(1, 37))
}

func zonesCanRejectDevices(m *kubelet.Machine) bool {
	// Katalyst's agent reports no policy by default, so there None proves nothing.
	noHints := m.Policy == kubelet.None && !m.Dynamic
	// Under best-effort, a device's hint can lead the memory manager to zones that it then fails in.
	harmlessHints := m.Policy == kubelet.BestEffort && !m.LetsPodsJoinMemoryGroups()
	return len(m.Zones) > 1 && !noHints && !harmlessHints
}
