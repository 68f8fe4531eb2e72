package kubelet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestARegrantThatNoOneZoneHasRoomForMayComeFromThePodsGroup(t *testing.T) {
	const gi = 1 << 30
	zones := []int64{16 * gi, 16 * gi}
	m := &Machine{
		Policy:    None,
		Zones:     make([]Zone, len(zones)),
		Resources: []Resource{{Name: corev1.ResourceMemory, Kind: Memory, Capacity: zones, Allocatable: zones}},
	}
	own := m.NewUsage(func(int, int) int64 { return 10 * gi }).WithMemoryGroup(m.AllZones())
	regrant, _ := m.RegrantOf(DemandOf(shapes.Pod("pod", "init 500m memory=8Gi", "500m memory=20Gi")), own, Usage{})
	if got := m.AmountIn(regrant.Memory, 0, m.AllZones()); got != upTo(8*gi) {
		t.Errorf("a restart may grant %v, want up to 8Gi", got)
	}
}
