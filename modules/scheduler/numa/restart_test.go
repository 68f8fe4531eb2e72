package numa

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestInitContainersKeepRoomForARestartOfTheKubelet(t *testing.T) {
	const empty = "8 memory=16Gi"
	// running has one pod, which the report shows with 2 CPUs and 1Gi in zone 0.
	running := func(t *testing.T, policy, zone1 string, containers ...string) (*rig, *corev1.Pod) {
		r := newRig(t).report(fingerprinted(nrtOf(policy, empty, zone1)))
		pod := r.start(r.bind(shapes.Pod("running", containers...)))
		r.report(fingerprinted(nrtOf(policy, "6/8 memory=15Gi/16Gi", zone1), pod))
		return r, pod
	}

	t.Run("one with whole CPUs needs its own zone", func(t *testing.T) {
		r, pod := running(t, single, empty, "init 2 memory=10Gi", "2")
		r.fits(probe("1 memory=5Gi"))
		// Zone 1 is empty, but the kubelet takes the first zone with room.
		r.refuses(probe("1 memory=6Gi"), "zone 0 must keep 10Gi memory free, which another pod's init containers need again")
		r.fits(probe("1 memory=16Gi"))
		r.fits(probe("1 memory=6Gi"), r.evicting(pod))
		r.delete(pod)
		r.fits(probe("1 memory=6Gi"))
	})
	t.Run("one with a fraction of a CPU needs any zone", func(t *testing.T) {
		r, _ := running(t, single, empty, "init 500m memory=10Gi", "2")
		r.start(r.bind(shapes.Pod("second", "1 memory=5Gi")))
		r.refuses(probe("1 memory=11Gi"), "memory")
	})
	t.Run("under pod scope it needs the pod's zone", func(t *testing.T) {
		r, _ := running(t, singlePod, empty, "init 500m memory=10Gi", "2")
		r.refuses(probe("1 memory=6Gi"), "zone 0 must keep 10Gi")
	})
	t.Run("under pod scope it takes no other zone, even if some of its CPUs were not reused", func(t *testing.T) {
		r, _ := running(t, singlePod, empty, "init 4 memory=10Gi", "2")
		r.fits(probe("1 memory=16Gi"))
	})
	t.Run("the kubelet may have restarted already", func(t *testing.T) {
		r, _ := running(t, single, "8 memory=4Gi", "init 500m memory=10Gi", "2")
		r.refuses(probe("1 memory=6Gi"), "zone 0 has 5Gi to less than 6Gi")
	})
	t.Run("a scheduler that has just started knows as much", func(t *testing.T) {
		_, pod := running(t, single, empty, "init 2 memory=10Gi", "2")
		report := fingerprinted(nrtOf(single, "6/8 memory=15Gi/16Gi", empty), pod)
		r := restarted(t, func(r *rig) { r.report(report) }, pod)
		r.refuses(probe("1 memory=6Gi"), "zone 0 must keep 10Gi")
	})
	t.Run("a pod waits for the room that its own will need", func(t *testing.T) {
		r, _ := running(t, single, empty, "2")
		r.fits(probe("init 2 memory=10Gi", "2 memory=5Gi"))
		r.refuses(probe("init 2 memory=10Gi", "2 memory=6Gi"), "zone 0 must keep 10Gi memory free, which its init containers")
	})
	t.Run("a pod that no room could save does not wait, and keeps none", func(t *testing.T) {
		r := newRig(t).report(nrtOf(single, empty))
		r.start(r.bind(shapes.Pod("doomed", "init 2 memory=10Gi", "2 memory=10Gi")))
		r.fits(probe("1 memory=6Gi"))
	})
	t.Run("with the memory manager off, nothing is kept", func(t *testing.T) {
		r := newRig(t).report(nrtOf(single, "8"))
		r.start(r.bind(shapes.Pod("running", "init 2 memory=10Gi", "2")))
		r.fits(probe("1 memory=100Gi"))
	})
	t.Run("a bind is held if an early admission would take that room", func(t *testing.T) {
		r, _ := running(t, single, empty, "init 2 memory=10Gi", "2")
		r.bind(shapes.Pod("fills-zone-0", "6"))
		if dataOf(r.reserve(probe("1 memory=6Gi"))).bindGate == nil {
			t.Error("the bind is not held")
		}
	})
}
