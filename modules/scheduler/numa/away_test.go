package numa

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestARestartKillsNoPodWhoseCPUsAreAwayFromItsMemory(t *testing.T) {
	// The fillers leave no CPU in zone 0, 4 in zone 1 and 2 in zone 2. The stray pod gets those six, and its memory in zone 0.
	fillers := func() []*corev1.Pod {
		return []*corev1.Pod{shapes.Pod("zone0", "7"), shapes.Pod("zone1", "3"), shapes.Pod("zone2", "5")}
	}
	stray := []string{"init 1 memory=4Gi", "6 memory=2Gi"}
	killedByRestart := func(t *testing.T, m *machine.Machine) bool {
		casualties, err := m.RehearseRestart(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return len(casualties) > 0
	}

	t.Run("it waits while other pods have memory beside those CPUs", func(t *testing.T) {
		pods := fillers()
		m := threeZonesRunning(t, pods...)
		r := withReportOf(t, m, pods...)
		r.refuses(probe(stray...), "zone 1 must keep its memory free, as its init containers")
		runOn(t, m, shapes.Pod("stray", stray...))
		if !killedByRestart(t, m) {
			t.Error("the kubelet's managers let it live")
		}
	})
	t.Run("it need not wait if the kubelet remembers where its memory is", func(t *testing.T) {
		pods := fillers()
		m := threeZonesRunning(t, pods...)
		smallInit := []string{"init 1 memory=1Gi", "6 memory=2Gi"}
		withReportOf(t, m, pods...).fits(probe(smallInit...))
		runOn(t, m, shapes.Pod("stray", smallInit...))
		if killedByRestart(t, m) {
			t.Error("the kubelet's managers kill it")
		}
	})
	t.Run("once it runs, no other pod's memory goes there", func(t *testing.T) {
		pods := append(fillers(), shapes.Pod("stray", stray...))
		m := threeZonesRunning(t, pods...)
		m.Release(pods[1].UID)
		m.Release(pods[2].UID)
		if killedByRestart(t, m) {
			t.Fatal("the kubelet's managers kill it already")
		}
		r := withReportOf(t, m, slices.Delete(pods, 1, 3)...)
		r.fits(probe("500m"))
		r.refuses(probe("2"), "zone 1 must keep its memory free, as another pod's init containers")
		runOn(t, m, shapes.Pod("intruder", "2"))
		if !killedByRestart(t, m) {
			t.Error("the kubelet's managers let it live")
		}
	})
	t.Run("a device beside its memory does not hold it there", func(t *testing.T) {
		zone := machine.Zone{CPUs: 8, ReservedCPUs: 1, Memory: 17 << 30, ReservedMemory: 1 << 30}
		zone.Devices = map[corev1.ResourceName]int64{shapes.GPU: 1}
		spec := machine.Standard("best-effort", "pod")
		spec.Zones = []machine.Zone{zone, zone}
		m, err := machine.New(spec)
		if err != nil {
			t.Fatal(err)
		}
		// The last one has its CPUs in zone 0, and its memory and GPU in zone 1.
		pods := []*corev1.Pod{
			shapes.Pod("zone0", "1 gpu=1 memory=14Gi"), shapes.Pod("zone1", "7"),
			shapes.Pod("stray", "init 500m memory=2Gi", "1 gpu=1 memory=2Gi", "1"),
		}
		runOn(t, m, pods...)
		if killedByRestart(t, m) {
			t.Fatal("the kubelet's managers kill it already")
		}
		withReportOf(t, m, pods...).refuses(probe("500m"), "zone 0 must keep its memory free")
		runOn(t, m, shapes.Pod("intruder", "500m"))
		if !killedByRestart(t, m) {
			t.Error("the kubelet's managers let it live")
		}
	})
}

// threeZonesRunning has 7 CPUs in each zone, under best-effort at pod scope.
func threeZonesRunning(t *testing.T, pods ...*corev1.Pod) *machine.Machine {
	zone := machine.Zone{CPUs: 8, ReservedCPUs: 1, Memory: 17 << 30, ReservedMemory: 1 << 30}
	spec := machine.Standard("best-effort", "pod")
	spec.Zones = []machine.Zone{zone, zone, zone}
	m, err := machine.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	runOn(t, m, pods...)
	return m
}

func withReportOf(t *testing.T, m *machine.Machine, pods ...*corev1.Pod) *rig {
	return withReport(t, reportText(t, m), pods...)
}
