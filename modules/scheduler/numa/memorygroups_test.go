package numa

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const bestEffortPolicy = "BestEffortContainerLevel"

func TestAMemoryGroupOutlivesThePodThatFormedIt(t *testing.T) {
	// joined leaves a small pod alone in the group of zones 0 and 1, and a report that shows it in zone 1.
	joined := func(zoneCount int) *rig {
		zones := slices.Repeat([]string{"8 memory=8Gi"}, zoneCount)
		r := newRig(t, native).katalyst(bestEffortPolicy, zones)
		if zoneCount > 2 {
			// This keeps the small pod out of the last zone.
			zones[2] = "8 memory=2Gi"
			r.katalyst(bestEffortPolicy, zones)
		}
		wide := r.start(r.bind(shapes.Pod("wide", "500m memory=9Gi")))
		small := r.start(r.bind(shapes.Pod("small", "500m memory=3Gi")))
		r.delete(wide)
		return r.katalyst(bestEffortPolicy, zones, granted(small, 1, "memory=3Gi"))
	}
	joined(2).fits(probe("500m memory=12Gi"))
	joined(3).refuses(probe("500m memory=14Gi"), "14Gi memory")
}

func TestAPodOfUnknownPastMayHoldAMemoryGroup(t *testing.T) {
	zones := slices.Repeat([]string{"8 memory=8Gi"}, 3)
	old := newRig(t).start(shapes.Pod("old", "500m memory=3Gi"))
	for kind, setReport := range map[string]func(*rig){
		"cnr": func(r *rig) { r.katalyst(bestEffortPolicy, zones, granted(old, 0, "memory=3Gi")) },
		"nrt": func(r *rig) {
			r.report(fingerprinted(nrtOf(bestEffortPolicy, "8 memory=5Gi/8Gi", zones[1], zones[2]), old))
		},
	} {
		t.Run(kind, func(t *testing.T) {
			r := restarted(t, setReport, old)
			r.refuses(probe("500m memory=15Gi"), "15Gi memory")
			r.fits(probe("2 memory=8Gi"))
		})
	}
}

func TestAPodThatWouldBreakUpAMemoryGroupIsToldSo(t *testing.T) {
	gpuInZone1 := func(spec *machine.Spec) {
		spec.Policy = "best-effort"
		spec.Zones[1].Devices = map[corev1.ResourceName]int64{shapes.GPU: 1}
	}
	wide := shapes.Pod("wide", "2 memory=70Gi")
	withReport(t, ownReport(t, gpuInZone1, wide), wide).refuses(probe("2 gpu=1"), "one zone of several that serve memory together")
}

func TestTheSplitOfAMemoryGroupIsTheKubeletsOwn(t *testing.T) {
	// Both pods are in the group of the two zones, and wide has filled zone 0, so that the memory of small comes from zone 1.
	running := func(t *testing.T) (m *machine.Machine, wide, small *corev1.Pod) {
		spec := machine.Standard("best-effort", "container")
		spec.Zones[0].Devices = map[corev1.ResourceName]int64{shapes.GPU: 1}
		m, err := machine.New(spec)
		if err != nil {
			t.Fatal(err)
		}
		wide, small = shapes.Pod("wide", "500m memory=70Gi"), shapes.Pod("small", "500m memory=10Gi")
		runOn(t, m, wide, small)
		return m, wide, small
	}
	const breaksGroup = "one zone of several that serve memory together"

	t.Run("in the report", func(t *testing.T) {
		m, wide, small := running(t)
		m.Release(wide.UID)
		// Zone 0 is empty, and not short of what the pod that stays has.
		withReportOf(t, m, small).refuses(probe("500m gpu=1 memory=60Gi"), breaksGroup)
	})
	t.Run("after a departure that no report shows", func(t *testing.T) {
		m, wide, small := running(t)
		r := withReportOf(t, m, wide, small)
		r.fits(probe("500m gpu=1 memory=8Gi"))
		// The kubelet frees it from zone 0.
		r.delete(small)
		r.refuses(probe("500m gpu=1 memory=8Gi"), breaksGroup)
	})
}
