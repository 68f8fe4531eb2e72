package numa

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// ownReport runs the pods on a machine with two zones of 15 CPUs, and returns its report as text.
func ownReport(t testing.TB, edit func(*machine.Spec), pods ...*corev1.Pod) string {
	spec := machine.Standard("single-numa-node", "container")
	if edit != nil {
		edit(&spec)
	}
	m, err := machine.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	runOn(t, m, pods...)
	return reportText(t, m)
}

func runOn(t testing.TB, m *machine.Machine, pods ...*corev1.Pod) {
	for _, pod := range pods {
		if rejection := m.Admit(t.Context(), pod); rejection != nil {
			t.Fatal(rejection)
		}
		m.Start(pod.UID)
	}
}

func reportText(t testing.TB, m *machine.Machine) string {
	text, err := json.Marshal(m.OwnReport(testNode))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func parseReport(t *testing.T, text string) *NodeResourceTopology {
	var report NodeResourceTopology
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		t.Fatal(err)
	}
	return &report
}

// withReport is a scheduler that has just started, and finds the pods running.
func withReport(t *testing.T, text string, pods ...*corev1.Pod) *rig {
	r := restarted(t, func(r *rig) { _ = r.SetNRT(parseReport(t, text)) })
	for _, pod := range pods {
		r.start(pod)
	}
	return r
}

func TestItsOwnReportLeavesNothingToGuess(t *testing.T) {
	t.Run("what init containers keep", func(t *testing.T) {
		pods := []*corev1.Pod{shapes.Pod("init", "init 6", "4"), shapes.Pod("other", "15")}
		r := withReport(t, ownReport(t, nil, pods...), pods...)
		r.fits(probe("9"))
		r.refuses(probe("10"), "zone 0 has 9, zone 1 has 0 free")
	})
	t.Run("which of two equal pods is in which zone, so that one victim is enough", func(t *testing.T) {
		pods := []*corev1.Pod{shapes.Pod("a", "8"), shapes.Pod("b", "8"), shapes.Pod("c", "7")}
		r := withReport(t, ownReport(t, nil, pods...), pods...)
		r.fits(probe("15"), r.evicting(pods[1]))
		r.refuses(probe("15"), "15 cpu", r.evicting(pods[0]))
	})
	t.Run("which zone has the CPUs of an init container whose memory spans two", func(t *testing.T) {
		threeZones := func(spec *machine.Spec) {
			spec.Policy = "best-effort"
			spec.Zones = append(spec.Zones, spec.Zones[0])
		}
		// Had they come from zone 1, the app would break up the memory group.
		withReport(t, ownReport(t, threeZones)).fits(probe("init 4 memory=70Gi", "3"))
	})
	t.Run("that a zone with no CPU left has none of an init container's either", func(t *testing.T) {
		restricted := func(spec *machine.Spec) {
			spec.Policy = "restricted"
			spec.StaticMemory = false
		}
		withReport(t, ownReport(t, restricted)).fits(probe("init 2", "28", "1"))
	})
	t.Run("how many cores full-pcpus-only finds free after an init container, under pod scope", func(t *testing.T) {
		fullCores := func(spec *machine.Spec) {
			spec.Scope = "pod"
			spec.FullPCPUsOnly = true
			spec.Zones = spec.Zones[:1]
		}
		r := withReport(t, ownReport(t, fullCores))
		r.fits(probe("init 6", "6", "2", "6"))
		r.fits(probe("init 6", "4", "8"))
		r.refuses(probe("init 6", "4", "10"), "full-pcpus-only")
	})
	t.Run("the kubelet's options", func(t *testing.T) {
		r := withReport(t, ownReport(t, func(spec *machine.Spec) { spec.FullPCPUsOnly = true }))
		r.refuses(probe("3"), "full-pcpus-only")
		r.fits(probe("4"))
	})
	t.Run("a plugin that offers nothing, whatever the Node says", func(t *testing.T) {
		text := strings.Replace(ownReport(t, nil), `\"threadsPerCore\"`, `\"absentDevices\":[\"example.com/nic\"],\"threadsPerCore\"`, 1)
		withReport(t, text).nodeHas(shapes.NIC, "4").refuses(probe("1 nic=1"), "offers no healthy example.com/nic")
	})
}

func TestWithItsOwnReportOnlyAPodThatADepartureWouldUndoWaitsForAQuietNode(t *testing.T) {
	// Both are in zone 0. If one leaves, an init container goes there and finds 7 or 8 CPUs.
	pods := []*corev1.Pod{shapes.Pod("a", "8"), shapes.Pod("b", "7")}
	r := withReport(t, ownReport(t, nil, pods...), pods...)
	exposed := probe("init 2", "8")
	// They were bound long ago, although the scheduler has only just heard of them.
	r.fits(exposed)

	late := r.start(r.bind(shapes.Pod("late", "1")))
	if err := r.SetNRT(parseReport(t, ownReport(t, nil, pods[0], pods[1], late))); err != nil {
		t.Fatal(err)
	}
	r.fits(probe("init 2", "7"))
	r.fits(probe("12"))
	r.refuses(exposed, "pods may be leaving the node")
	r.pass(16 * time.Second)
	r.wakeNow()
	if !slices.Contains(r.woken, exposed.Name) {
		t.Error("the pod is not woken once the node is quiet")
	}
	r.fits(exposed)

	// A gang's later member is woken too.
	r.start(r.bind(shapes.Pod("later", "1")))
	member := probe("init 2", "9")
	options := ledger.FitOptions{AvoidChurn: true, Gang: []*kubelet.Demand{kubelet.DemandOf(probe("1"))}}
	if r.Fit(testNode, kubelet.DemandOf(member), options).Fits() {
		t.Error("the member of a gang does not wait")
	}
	r.pass(16 * time.Second)
	if shapes := r.NewlyFittingShapes(); !slices.Contains(shapes, kubelet.DemandOf(member).Shape) {
		t.Errorf("only %q are woken", shapes)
	}

	// As in a gang, whose members are all reserved before any is bound.
	r.reserve(shapes.Pod("member", "1"))
	r.fits(exposed)
}

func TestAfterARestartAPodThatTheReportLacksMayBeInAnyZone(t *testing.T) {
	// A pod that has come and gone since the report may have filled zone 0 just when this one was admitted.
	unlisted := shapes.Pod("unlisted", "8")
	unlisted.Spec.NodeName = testNode
	gpuInZone1 := func(spec *machine.Spec) { spec.Zones[1].Devices = map[corev1.ResourceName]int64{shapes.GPU: 1} }
	r := restarted(t, func(r *rig) { _ = r.SetNRT(parseReport(t, ownReport(t, gpuInZone1))) }, unlisted)
	r.refuses(probe("15 gpu=1"), "15 cpu")
	r.fits(probe("7 gpu=1"))
	if err := r.SetNRT(parseReport(t, ownReport(t, gpuInZone1, unlisted))); err != nil {
		t.Fatal(err)
	}
	r.fits(probe("15 gpu=1"))
}

func TestAMemoryGroupThatAZoneHasLeftTakesNoMorePods(t *testing.T) {
	gpuInZone1 := func(spec *machine.Spec) {
		spec.Policy = "best-effort"
		spec.Zones[1].Devices = map[corev1.ResourceName]int64{shapes.GPU: 1}
	}
	wide := shapes.Pod("wide", "2 memory=70Gi")
	withReport(t, ownReport(t, gpuInZone1, wide), wide).fits(probe("500m memory=40Gi"))

	// Its GPU has got it zone 1 alone, which then serves only such pods.
	small := shapes.Pod("small", "2 gpu=1")
	text := ownReport(t, gpuInZone1, wide, small)
	if strings.Count(text, "keelson.io/left-its-group") != 1 {
		t.Errorf("the report does not mark one zone: %s", text)
	}
	r := withReport(t, text, wide, small)
	r.fits(probe("500m memory=40Gi"))
	r.refuses(probe("500m memory=58Gi"), "memory")
}

func TestACommandCountsTheRoomOnANodeWhereAPodHasJustArrived(t *testing.T) {
	pods := []*corev1.Pod{shapes.Pod("a", "8"), shapes.Pod("b", "7")}
	r := restarted(t, func(r *rig) {
		r.AssumeQuietNodes()
		_ = r.SetNRT(parseReport(t, ownReport(t, nil, pods...)))
		r.start(pods[0])
		r.start(pods[1])
	})
	r.start(r.bind(shapes.Pod("late", "1")))
	r.fits(probe("init 2", "8"))
}

func TestWithItsOwnReportARestartIsRehearsed(t *testing.T) {
	running := func(t *testing.T, pods ...*corev1.Pod) *rig {
		return withReport(t, ownReport(t, nil, pods...), pods...)
	}

	t.Run("an init container's memory goes to one zone or the other, and not to a part of each", func(t *testing.T) {
		running(t, shapes.Pod("a", "init 500m memory=40Gi", "2")).fits(probe("1 memory=50Gi"))
	})
	t.Run("an init container whose zone is full gets the rest of its memory group", func(t *testing.T) {
		bestEffort := func(spec *machine.Spec) {
			spec.Policy = "best-effort"
			spec.Scope = "pod"
		}
		wide := shapes.Pod("wide", "2 memory=70Gi")
		withReport(t, ownReport(t, bestEffort, wide), wide).fits(probe("init 500m memory=2Gi", "500m"))
	})
	t.Run("a pod waits if a restart would get it rejected", func(t *testing.T) {
		r := running(t, shapes.Pod("a", "init 500m memory=40Gi", "2"), shapes.Pod("b", "15 memory=20Gi"))
		r.refuses(probe("1 memory=50Gi"), "memory")
	})
	t.Run("room is kept whichever pods leave", func(t *testing.T) {
		// The first two are in zone 0, and the third in zone 1. Once the filler has gone, the third's init container may fit zone 0.
		beside := func(initMemory string) *rig {
			return running(t, shapes.Pod("tied", "init 2 memory=10Gi", "2 memory=10Gi"), shapes.Pod("filler", "1 memory=39Gi"),
				shapes.Pod("moves", "init 500m memory="+initMemory, "13"))
		}
		beside("44Gi").refuses(probe("1 memory=3Gi"), "zone 0 must keep 10Gi")
		beside("55Gi").fits(probe("1 memory=3Gi"))
	})
	t.Run("a pod may not push one init container into the room of another", func(t *testing.T) {
		fourZones := func(spec *machine.Spec) {
			zone := machine.Zone{CPUs: 8, ReservedCPUs: 1, Memory: 17 << 30, ReservedMemory: 1 << 30}
			spec.Scope = "pod"
			spec.Zones = []machine.Zone{zone, zone, zone, zone}
			spec.Zones[2].CPUs = 16
		}
		// The first is in zone 2. The second is in zone 0, and its init container would go to zone 1.
		pods := []*corev1.Pod{
			shapes.Pod("tied", "init 500m memory=4Gi", "15 memory=2Gi"),
			shapes.Pod("moves", "init 500m memory=12Gi", "500m memory=10Gi"),
		}
		r := withReport(t, ownReport(t, fourZones, pods...), pods...)
		r.refuses(probe("1 memory=7Gi"), "zone 2 must keep 4Gi")
	})
	t.Run("no other pod may overtake one that needed a rehearsal", func(t *testing.T) {
		r := running(t, shapes.Pod("a", "init 500m memory=40Gi", "2"))
		r.bind(shapes.Pod("rehearsed", "1 memory=50Gi"))
		if dataOf(r.reserve(probe("1"))).bindGate == nil {
			t.Error("the bind is not held")
		}
	})
	t.Run("after a pod that no report showed, it waits until the node has settled", func(t *testing.T) {
		pod := shapes.Pod("a", "init 500m memory=40Gi", "2")
		text := ownReport(t, nil, pod)
		r := withReport(t, text, pod)
		r.pass(time.Second)
		r.delete(r.start(r.bind(shapes.Pod("brief", "1"))))
		r.pass(time.Second)
		r.report(parseReport(t, text))
		r.refuses(probe("1 memory=50Gi"), "memory")
		r.wakeNow()
		r.pass(3 * time.Minute)
		r.wakeNow()
		if len(r.woken) != 1 {
			t.Errorf("woken are %v, want the one pod", r.woken)
		}
		r.fits(probe("1 memory=50Gi"))
	})
}

func TestAnOwnReportThatIsCorruptOrNewerIsNeverRoom(t *testing.T) {
	newPods := func() []*corev1.Pod { return []*corev1.Pod{shapes.Pod("a", "10"), shapes.Pod("b", "10")} }
	for _, tc := range []struct{ old, replacement, want string }{
		{`"keelson.io/version","value":"1"`, `"keelson.io/version","value":"2"`, "zone 0 has 5, zone 1 has 5 free"},
		{`uid-a:cpu=10`, `uid-a:cpu=1`, "do not add up"},
		{`uid-a:cpu=10`, `uid-a:cpu=-10`, "malformed"},
		{`uid-a:cpu=10`, `uid-a:cpu=10,cpu=10`, "listed twice"},
		{`uid-a:cpu=10`, `uid-a:cpu=10,gold=1`, "does not list"},
		{`uid-a:cpu=10`, `uid-a:cpu=10,group=0+7`, "memory group"},
		{`"keelson.io/pods"`, `"keelson.io/other"`, "do not add up"},
		{`\"static\"`, `\"dynamic\"`, "unknown cpuManagerPolicy"},
		{`"keelson.io/kubelet"`, `"keelson.io/other"`, "malformed"},
	} {
		pods := newPods()
		text := ownReport(t, nil, pods...)
		if !strings.Contains(text, tc.old) {
			t.Fatalf("the report has no %s:\n%s", tc.old, text)
		}
		withReport(t, strings.ReplaceAll(text, tc.old, tc.replacement), pods...).refuses(probe("6"), tc.want)
	}
}

func TestABindIsHeldIfADepartureCouldDrawItIntoTheZoneOfAnEarlierPod(t *testing.T) {
	gpuInZone0 := func(spec *machine.Spec) { spec.Zones[0].Devices = map[corev1.ResourceName]int64{shapes.GPU: 1} }
	held := func(cpus string) bool {
		pods := []*corev1.Pod{shapes.Pod("stays", "9"), shapes.Pod("may-leave", "2")}
		r := withReport(t, ownReport(t, gpuInZone0, pods...), pods...)
		r.bind(shapes.Pod("needs-zone-0", "2 gpu=1"))
		return dataOf(r.reserve(probe(cpus))).bindGate != nil
	}
	// Zone 0 has 4 CPUs free, and may soon have 6.
	if !held("5") {
		t.Error("a pod of 5 CPUs is bound at once")
	}
	if held("1") {
		t.Error("a pod of 1 CPU is held")
	}
}
