package numa

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// eachKind runs a test on a node of two empty 8-CPU zones, whose report is frozen
// unless the test calls publish with the grants that it should show.
func eachKind(t *testing.T, test func(r *rig, publish func(*rig, ...grant))) {
	asNRT := func(grants []grant) (*NodeResourceTopology, []*corev1.Pod) {
		free := []int64{8, 8}
		var pods []*corev1.Pod
		for _, g := range grants {
			_, amounts, _, _ := parseZone(0, g.amounts)
			free[g.zone] -= amounts.Cpu().Value()
			if !slices.Contains(pods, g.pod) {
				pods = append(pods, g.pod)
			}
		}
		return nrtOf(single, fmt.Sprint(free[0], "/8"), fmt.Sprint(free[1], "/8")), pods
	}
	for kind, publish := range map[string]func(*rig, ...grant){
		"cnr": func(r *rig, grants ...grant) { r.katalyst(single, []string{"8", "8"}, grants...) },
		"nrt": func(r *rig, grants ...grant) {
			report, pods := asNRT(grants)
			r.report(fingerprinted(report, pods...))
		},
		"nrt without fingerprint": func(r *rig, grants ...grant) { report, _ := asNRT(grants); r.report(report) },
	} {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t, native)
			publish(r)
			test(r, publish)
		})
	}
}

func TestAReservationIsChargedToOneZone(t *testing.T) {
	eachKind(t, func(r *rig, _ func(*rig, ...grant)) {
		for i := range 4 {
			r.bind(shapes.Pod(fmt.Sprint("pod-", i), "4"))
		}
		r.refuses(probe("4"), "zone 0 has 0, zone 1 has 0")
	})
}

func TestIdenticalPodsFillEightLargeZonesWithNoReport(t *testing.T) {
	r := newRig(t).report(nrtOf(single, slices.Repeat([]string{"30 memory=64Gi"}, 8)...))
	for i := range 8 * 15 {
		r.bind(shapes.Pod(fmt.Sprint("pod-", i), "2"))
	}
	r.refuses(probe("2"), "zone 7 has 0")
}

func TestAPodThatEndsUnreportedFreesItsReservation(t *testing.T) {
	eachKind(t, func(r *rig, _ func(*rig, ...grant)) {
		r.bind(shapes.Pod("stays", "8"))
		withdrawn := shapes.Pod("withdrawn", "8")
		r.plugin.Unreserve(r.Context(), r.reserve(withdrawn), withdrawn, testNode)
		r.delete(r.bind(shapes.Pod("deleted", "8")))

		rejected := r.bind(shapes.Pod("rejected", "8"))
		if !r.RemovePod(rejected) {
			r.Fatal("a pod that vanished before it started is not suspected of rejection")
		}
		r.Resolve(testNode, false)
		r.fits(probe("8"))
	})
}

func TestABindWhoseAnswerIsLostKeepsItsZoneIfItWasStored(t *testing.T) {
	for _, stored := range []bool{true, false} {
		r := newRig(t).report(nrtOf(single, "8"))
		pod := shapes.Pod("pod", "8")
		r.reserve(pod)
		r.SettleBind(pod, testNode, func() bool {
			r.refuses(probe("8"), "not known yet")
			return stored
		})
		if stored {
			r.refuses(probe("8"), "zone 0 has 0")
			r.RemovePod(pod)
		}
		r.fits(probe("8"))
	}
}

func TestALivePodKeepsItsReservationUntilItEnds(t *testing.T) {
	eachKind(t, func(r *rig, publish func(*rig, ...grant)) {
		first := r.start(r.bind(shapes.Pod("first", "8")))
		second := r.start(r.bind(shapes.Pod("second", "8")))
		r.pass(24 * time.Hour)
		publish(r)
		r.pass(24 * time.Hour)
		r.refuses(probe("1"), "cpu")
		first.DeletionTimestamp = &metav1.Time{}
		r.SetPod(first)
		r.refuses(probe("1"), "cpu")
		r.delete(second)
		r.fits(probe("8"))
	})
}

func TestAnOldPodOfTheSameNameDoesNotStandInForANewOne(t *testing.T) {
	eachKind(t, func(r *rig, publish func(*rig, ...grant)) {
		old := r.start(r.bind(shapes.Pod("name", "2")))
		r.delete(old)
		recreated := shapes.Pod("name", "8")
		recreated.UID = "another"
		r.bind(recreated)
		publish(r, granted(old, 0, "2"))
		r.bind(shapes.Pod("next", "8"))
		r.refuses(probe("1"), "cpu")
	})
}

func TestAReportThatPredatesAPodDoesNotDropItsReservation(t *testing.T) {
	eachKind(t, func(r *rig, publish func(*rig, ...grant)) {
		first := r.start(r.bind(shapes.Pod("first", "8")))
		r.bind(shapes.Pod("pending", "5"))
		r.reserve(shapes.Pod("reserved", "2"))
		publish(r, granted(first, 0, "8"))
		r.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: testNode, Labels: map[string]string{"pool": "b"}}})
		r.refuses(probe("2"), "zone 0 has 0, zone 1 has 1")
	})
	t.Run("nor does a change of policy", func(t *testing.T) {
		r := newRig(t).report(nrtOf(single, "8", "8"))
		r.bind(shapes.Pod("pending", "5"))
		r.report(nrtOf(singlePod, "8", "8")).refuses(probe("9"), "the pod: it needs 9 cpu (zone 0 has 3, zone 1 has 8")
	})
}

func TestATornReportIsNotBelieved(t *testing.T) {
	r := newRig(t).report(fingerprinted(nrtOf(single, "8", "8")))
	pod := r.bind(shapes.Pod("pod", "5"))
	r.report(fingerprinted(nrtOf(single, "8", "8"), pod)).refuses(probe("9"), "zone 0 has 3")
}

func TestReportsThatRaceWithReservationsOverbookNothing(t *testing.T) {
	r := newRig(t).report(nrtOf(single, "8", "8"))
	var reports sync.WaitGroup
	reports.Go(func() {
		for i := range 200 {
			_ = r.SetNRT(nrtOf([]string{single, singlePod}[i%2], "8", "8"))
			r.Sweep()
		}
	})
	reserved := 0
	for i := range 200 {
		pod := shapes.Pod(fmt.Sprint("pod-", i), "1")
		if cycle, status := r.filter(pod); status.IsSuccess() && r.plugin.Reserve(t.Context(), cycle, pod, testNode).IsSuccess() {
			reserved++
		}
	}
	reports.Wait()
	if reserved != 16 {
		t.Errorf("%d pods of one CPU are reserved on 16", reserved)
	}
}

func TestUnreportedPodsStayCharged(t *testing.T) {
	eachKind(t, func(r *rig, publish func(*rig, ...grant)) {
		running := r.start(r.bind(shapes.Pod("running", "6")))
		pending := r.bind(shapes.Pod("pending", "6"))
		r.RemoveNRT(nrtOf(single))
		r.RemoveCNR(cnrOf(single, nil))
		r.refuses(probe("1"), "no topology report")
		publish(r)
		for _, scheduler := range []*rig{r, restarted(r.T, func(r *rig) { publish(r) }, running, pending)} {
			scheduler.refuses(probe("3"), "zone 0 has 2, zone 1 has 2")
			scheduler.fits(probe("2"))
		}
	})
}

func TestAnotherSchedulersPodsAreChargedOnlyIfAligned(t *testing.T) {
	eachKind(t, func(r *rig, _ func(*rig, ...grant)) {
		r.land(shapes.Pod("foreign", "6"))
		r.land(shapes.Pod("doomed", "9"))
		r.land(shapes.Burstable(shapes.Pod("burstable", "8")))
		r.bind(shapes.Pod("ours", "8"))
		r.refuses(probe("3"), "cpu")
		r.fits(probe("2"))
	})
}

func TestEveryNewReportIsUsed(t *testing.T) {
	r := newRig(t)
	r.refuses(probe("4"), "no topology report")
	r.fits(shapes.Burstable(probe("4")))
	r.report(nrtOf(single, "8", "8")).fits(probe("4"))
	r.report(nrtOf(single, "2/8", "2/8")).refuses(probe("4"), "zone 0 has 2")
	r.report(nrtOf(single, "2/8", "4/8")).fits(probe("4"))
}

func TestAFingerprintThatNeverMatchesIsOnlyAWait(t *testing.T) {
	r := newRig(t)
	r.start(r.land(shapes.Pod("new", "2")))
	r.report(fingerprinted(nrtOf(single, "6/8", "8"), shapes.Pod("unknown", "1")))
	r.refuses(probe("4"), "does not match its pods")
	r.pass(3 * time.Minute)
	r.fits(probe("4"))
}

func TestAFreshSchedulerNeedsNoFingerprintForOldPods(t *testing.T) {
	old := newRig(t).start(shapes.Pod("old", "6"))
	departed := shapes.Burstable(shapes.Pod("departed", "1"))
	r := restarted(t, func(r *rig) { r.report(fingerprinted(nrtOf(single, "8", "2/8"), old, departed)) }, old)
	r.bind(shapes.Pod("next", "8"))
	r.refuses(probe("3"), "zone 0 has 0, zone 1 has 2")
}

func TestAFingerprintThatNeverMatchesDoesNotBlockABusyNode(t *testing.T) {
	r := newRig(t)
	finished := shapes.Pod("finished", "1")
	for i := range 30 {
		pod := r.start(r.land(shapes.Pod(fmt.Sprint("passing-", i), "2")))
		r.report(fingerprinted(nrtOf(single, "6/8", "8"), finished, pod))
		r.pass(10 * time.Second)
		if i >= 15 {
			r.fits(probe("8"))
			r.refuses(probe("8", "8"), "cannot align")
		}
		r.delete(pod)
	}
}

func TestAStoppedPodThatAFinalizerKeepsFreesItsZone(t *testing.T) {
	eachKind(t, func(r *rig, publish func(*rig, ...grant)) {
		pod := r.start(r.bind(shapes.Pod("kept", "8")))
		publish(r, granted(pod, 0, "8"))
		pod.DeletionTimestamp = &metav1.Time{}
		pod.DeletionGracePeriodSeconds = new(int64(30))
		r.SetPod(pod)
		r.refuses(probe("8", "8"), "cpu")
		pod.DeletionGracePeriodSeconds = new(int64(0))
		r.SetPod(pod)
		r.SetPod(pod)
		r.pass(time.Minute)
		r.fits(probe("8", "8"))
	})
}

func TestCPUsThatInitContainersKeepAreChargedOnTopOfReports(t *testing.T) {
	eachKind(t, func(r *rig, publish func(*rig, ...grant)) {
		pod := r.start(r.bind(shapes.Pod("pod", "init 6", "2")))
		publish(r, granted(pod, 0, "2"))
		r.bind(shapes.Pod("other-zone", "8"))
		r.refuses(probe("3"), "cpu")
	})
}

func TestABindIsHeldOnlyWhileItsOrderMatters(t *testing.T) {
	r := newRig(t).report(nrtOf(single, "6/8", "4/8"))
	six := r.bind(shapes.Pod("six", "6"))
	gate := dataOf(r.reserve(shapes.Pod("four", "4"))).bindGate
	r.refuses(probe("1"), "zone 0 has 0, zone 1 has 0")
	select {
	case <-gate:
		t.Fatal("4 CPUs may overtake 6, and take the only zone that holds 6")
	default:
	}
	r.start(six)
	if err := <-gate; err != nil {
		t.Fatal(err)
	}
}

func TestMoreRoomCanHurt(t *testing.T) {
	r := newRig(t, native)
	leaving := shapes.Pod("leaving", "2")
	r.start(leaving)
	r.katalyst(single, []string{"4 gpu=1", "4"}, granted(leaving, 0, "2")).fits(probe("4", "2 gpu=1"))
	leaving.DeletionTimestamp = &metav1.Time{}
	r.SetPod(leaving)
	// Once that pod is gone, the first container takes the GPU's zone.
	r.refuses(probe("4", "2 gpu=1"), "container c1")
}

func TestPreemptionFreesTheVictimsOwnZones(t *testing.T) {
	eachKind(t, func(r *rig, publish func(*rig, ...grant)) {
		split := r.start(r.bind(shapes.Pod("split", "sidecar 5", "4")))
		small := r.start(r.bind(shapes.Pod("small", "2")))
		publish(r, granted(split, 0, "5"), granted(split, 1, "4"), granted(small, 0, "2"))
		r.refuses(probe("5"), "zone 0 has 3, zone 1 has 4", r.evicting(small))
		r.fits(probe("6", "8"), r.evicting(split))
		r.refuses(probe("5"), "zone 0 has 1, zone 1 has 4", r.evicting(split), r.adding(split))
		r.refuses(probe("5"), "zone 0 has 1, zone 1 has 4")
	})
}

func TestANominatedPodsZoneIsNotGivenAway(t *testing.T) {
	eachKind(t, func(r *rig, _ func(*rig, ...grant)) {
		r.start(r.bind(shapes.Pod("full", "8")))
		victim := r.start(r.bind(shapes.Pod("victim", "4")))
		victim.DeletionTimestamp = &metav1.Time{}
		r.SetPod(victim)
		r.fits(probe("4"))
		r.refuses(probe("4"), "nominated pod", r.adding(shapes.Pod("nominated", "8")))
	})
}

func TestAPodThatWouldFitAfterANominatedOneDoesNotOvertakeIt(t *testing.T) {
	r := newRig(t).report(nrtOf(single, "6/8", "4/8"))
	r.refuses(probe("4"), "nominated pod", r.adding(shapes.Pod("nominated", "6")))
	r.fits(probe("2"), r.adding(shapes.Pod("nominated", "4")))
}

func TestNothingIsRememberedOfWhatIsGone(t *testing.T) {
	eachKind(t, func(r *rig, publish func(*rig, ...grant)) {
		// The watch missed this pod's bind, so its last state names no node.
		unseen := shapes.Pod("unseen", "8", "8")
		r.reserve(unseen)
		r.RemovePod(unseen)
		pod := r.start(r.bind(shapes.Pod("pod", "8")))
		publish(r, granted(pod, 0, "8"))
		r.refuses(shapes.Pod("tried after its deletion", "8", "8"), "cpu")

		r.RemoveNode(nodeInfo().Node())
		r.RemoveNRT(nrtOf(single))
		r.RemoveCNR(cnrOf(single, nil))
		r.delete(pod)
		r.pass(10 * time.Minute)
		r.cleanUp()
		reserved := 0
		for range r.reservedNodes.Range {
			reserved++
		}
		r.Sweep()
		if r.Nodes()+r.Fragmented()+len(r.sources)+reserved > 0 {
			r.Errorf("%d nodes, %d waiting pods, %d sources and %d reservations are left", r.Nodes(), r.Fragmented(), len(r.sources), reserved)
		}
	})
}

func TestARejectionPausesOnlyThatShapeOnTheNode(t *testing.T) {
	r := newRig(t).report(nrtOf(single, "8", "8"))
	for i, pause := range []time.Duration{10 * time.Second, 20 * time.Second} {
		r.RemovePod(r.bind(shapes.Pod(fmt.Sprint("rejected-", i), "4")))
		r.refuses(probe("1"), "not known yet")
		r.Resolve(testNode, true)
		r.report(nrtOf(single, fmt.Sprint(7-i, "/8"), "8")).pass(pause - time.Second)
		r.refuses(probe("4"), "rejected a pod")
		r.fits(probe("2"))
		r.pass(2 * time.Second)
		r.fits(probe("4"))
	}
}

func TestOnlyAChangeThatMakesAPodFitWakesIt(t *testing.T) {
	r := newRig(t).report(nrtOf(single, "2/8", "2/8"))
	other := newRig(t).report(nrtOf(single, "8", "8"))
	r.refuses(shapes.Pod("four", "4"), "cpu")
	r.refuses(shapes.Pod("six", "6"), "cpu")
	other.bind(shapes.Pod("another scheduler in the process", "8"))
	for _, step := range []struct {
		zone  string
		woken []string
	}{{"3/8", nil}, {"5/8", []string{"four"}}, {"4/8", nil}} {
		r.woken = nil
		r.report(nrtOf(single, "2/8", step.zone)).pass(time.Second)
		r.wakeNow()
		if diff := cmp.Diff(step.woken, r.woken); diff != "" {
			t.Errorf("woken with %s free (-want +got):\n%s", step.zone, diff)
		}
	}
	if got := r.Fragmented(); got != 2 || other.Fragmented() != 0 {
		t.Errorf("%d pods wait on fragmentation, want 2, and none in the other scheduler", got)
	}
}

func TestCachedPodsAreNeverWrittenTo(t *testing.T) {
	r := newRig(t).report(nrtOf(singlePod, "8", "8"))
	pod := shapes.Pod("pod", "init 1", "init 2", "2")
	spare := pod.Spec.InitContainers
	pod.Spec.InitContainers = spare[:1]
	pod.Spec.NodeName = testNode
	want := pod.DeepCopy()
	r.score(pod)
	r.plugin.SignPod(t.Context(), pod)
	r.bind(pod)
	if diff := cmp.Diff(want, pod); diff != "" || spare[1].Name != "c1" {
		t.Errorf("the pod changed (-want +got):\n%s", diff)
	}
}

func TestAPodThatMoreRoomCouldUndoWaitsWhilePodsAreLeaving(t *testing.T) {
	r := newRig(t).report(nrtOf(single, "8", "8"))
	r.start(r.bind(shapes.Pod("first", "4")))
	r.start(r.bind(shapes.Pod("second", "3")))
	// If the first pod ends, the init container takes zone 0, where the others cannot both follow.
	exposed := probe("init 3", "2", "4")
	r.fits(exposed)
	r.delete(r.start(r.bind(shapes.Pod("passing", "8"))))
	r.refuses(exposed, "pods may be leaving the node")
	r.fits(shapes.Pod("safe", "2", "4"))
	r.pass(5 * time.Second)
	r.wakeNow()
	if len(r.woken) > 0 {
		t.Errorf("%v is woken while it would be refused again", r.woken)
	}
	r.pass(15 * time.Second)
	r.wakeNow()
	if !slices.Contains(r.woken, exposed.Name) {
		t.Error("the pod is not woken once pods have stopped leaving")
	}
	r.fits(exposed)
}

func TestADepartureAfterFilterStillStopsAPodThatMoreRoomCouldUndo(t *testing.T) {
	for _, nominated := range []bool{false, true} {
		r := newRig(t).report(nrtOf(single, "8", "8"))
		r.start(r.bind(shapes.Pod("first", "4")))
		r.start(r.bind(shapes.Pod("second", "3")))
		passing := r.start(r.bind(shapes.Pod("passing", "1")))
		exposed := shapes.Pod("exposed", "init 3", "2", "4")
		if nominated {
			exposed.Status.NominatedNodeName = testNode
		}
		cycle, status := r.filter(exposed)
		if !status.IsSuccess() {
			t.Fatal(status.Message())
		}
		r.delete(passing)
		// Only a pod that has preempted is exempt.
		if status := r.plugin.Reserve(r.Context(), cycle, exposed, testNode); status.IsSuccess() != nominated {
			t.Errorf("nominated: %t, and Reserve says %v", nominated, status)
		}
	}
}

func TestADepartureCancelsTheHeldBindOfAPodThatMoreRoomCouldUndo(t *testing.T) {
	for _, leaves := range []bool{false, true} {
		r := newRig(t).report(nrtOf(single, "8", "8", "6"))
		r.start(r.bind(shapes.Pod("first", "4")))
		r.start(r.bind(shapes.Pod("second", "3")))
		passing := r.start(r.bind(shapes.Pod("passing", "1")))
		large := r.bind(shapes.Pod("large", "7"))
		gate := dataOf(r.reserve(shapes.Pod("exposed", "init 3", "2", "4"))).bindGate
		if gate == nil {
			t.Fatal("the bind is not held, although it could take the only zone that holds 7")
		}
		if leaves {
			r.delete(passing)
		}
		r.start(large)
		if err := <-gate; (err != nil) != leaves {
			t.Errorf("a pod leaves: %t, and the hold ends with %v", leaves, err)
		}
	}
}

func TestAnSMTRejectionTeachesThatTheNodeGrantsOnlyFullCores(t *testing.T) {
	r := newRig(t).report(nrtOf(single, "8", "8"))
	r.LearnFromRejection(testNode, "TopologyAffinityError")
	r.fits(probe("3"))
	r.LearnFromRejection(testNode, "SMTAlignmentError")
	r.pass(time.Hour)
	r.refuses(probe("3"), "full-pcpus-only")
	r.fits(probe("4"))

	r.RemoveNode(r.info.Node())
	r.SetNode(r.info.Node())
	r.fits(probe("3"))
}
