package numa

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func reclaimedPod(name, milliCPU, memory string) *corev1.Pod {
	pod := shapes.Burstable(shapes.Pod(name, fmt.Sprintf("0 %s=%s %s=%s",
		consts.ReclaimedResourceMilliCPU, milliCPU, consts.ReclaimedResourceMemory, memory)))
	pod.Annotations = map[string]string{consts.PodAnnotationQoSLevelKey: consts.PodAnnotationQoSLevelReclaimedCores}
	return pod
}

func (r *rig) reportReclaimed(milliCPU, memory string) {
	r.Helper()
	cnr := cnrOf(single, nil)
	cnr.Status = fmt.Appendf(nil, `{"resources":{"allocatable":{%q:%q,%q:%q}}}`,
		consts.ReclaimedResourceMilliCPU, milliCPU, consts.ReclaimedResourceMemory, memory)
	if err := r.SetCNR(cnr); err != nil {
		r.Fatal(err)
	}
}

func TestReclaimedRequestsAreHeldAgainstTheCustomNodeResource(t *testing.T) {
	r := newRig(t)
	waiting := reclaimedPod("waiting", "3k", "1Gi")
	r.refuses(waiting, "too little resource.katalyst.kubewharf.io/reclaimed_millicpu")
	r.reportReclaimed("4k", "8Gi")
	first := r.occupy(r.bind(reclaimedPod("first", "2k", "6Gi")))
	r.fits(reclaimedPod("small", "2k", "2Gi"))
	r.refuses(reclaimedPod("large", "1k", "3Gi"), "reclaimed_memory")
	if code := r.refuses(waiting, "reclaimed_millicpu").Code(); code != fwk.Unschedulable {
		t.Errorf("the code is %s, which rules out preemption", code)
	}
	if hint, _ := afterOtherPodLeft(klog.Background(), waiting, first, nil); hint != fwk.Queue {
		t.Error("the departure of a reclaimed pod does not wake one that waits")
	}

	r.reportReclaimed("5k", "8Gi")
	r.pass(time.Second)
	r.wakeNow()
	if !slices.Contains(r.woken, waiting.Name) {
		t.Error("more reclaimed CPU does not wake the pod")
	}
	r.fits(waiting)
	r.reportReclaimed("plenty", "8Gi")
	r.refuses(waiting, "reclaimed_millicpu")
}

func TestAnUnreportedPolicyIsNotTakenForNone(t *testing.T) {
	zones := []string{"8", "8"}
	for _, unreported := range []string{"", "none"} {
		r := newRig(t, native).katalyst(unreported, zones)
		r.fits(probe("8"))
		r.refuses(probe("10"), "--enable-report-topology-policy")
		r.refuses(probe("6", "6"), "--enable-report-topology-policy")
	}
	newRig(t, native).katalyst("None", zones).fits(probe("10"))
}

func TestPinnedPodsThatAReportHidesMayBeInAnyZone(t *testing.T) {
	running := newRig(t)
	a := running.start(shapes.Pod("a", "3"))
	b := running.start(shapes.Pod("b", "3"))
	r := restarted(t, func(r *rig) { r.katalyst(single, []string{"8", "8"}) }, a, b)
	r.refuses(probe("6"), "zone 0 has 5, zone 1 has 5")
	r.fits(probe("5"))
}

func sharedBinding(pod *corev1.Pod) *corev1.Pod {
	binding(pod, false).Annotations[consts.PodAnnotationQoSLevelKey] = consts.PodAnnotationQoSLevelSharedCores
	return shapes.Burstable(pod)
}

func askingForZones(pod *corev1.Pod, option, value string) *corev1.Pod {
	binding(pod, false).Annotations[consts.PodAnnotationCPUEnhancementKey] = fmt.Sprintf("{%q:%q}", option, value)
	return pod
}

func TestTheRulesOfKatalystsAgent(t *testing.T) {
	two := []string{"8", "8"}
	t.Run("the last unbound zone is left to shared pods, and a pod goes to a bound one instead", func(t *testing.T) {
		r := newRig(t)
		daemon := r.occupy(r.start(shapes.Burstable(shapes.Pod("daemon", "250m"))))
		first := r.occupy(r.start(binding(shapes.Pod("first", "2"), false)))
		r.katalyst(numeric, two, granted(first, 1, "2"))
		r.occupy(r.bind(binding(shapes.Pod("second", "4"), false)))
		r.refuses(binding(probe("3"), false), "(zone 0 has 8, zone 1 has 2 free); shared_cores pods need zone 0")
		r.fits(shapes.Burstable(probe("7750m")))
		r.refuses(shapes.Burstable(probe("8")), "too few CPUs for the shared_cores pods")
		r.delete(daemon)
		r.pass(10 * time.Second)
		r.wakeNow()
		if !slices.Contains(r.woken, "probe") {
			t.Error("the departure of a shared pod wakes nobody")
		}
	})
	t.Run("a dedicated pod's CPUs are rounded up", func(t *testing.T) {
		r := newRig(t).katalyst(numeric, []string{"3"})
		r.bind(binding(shapes.Pod("first", "1500m"), false))
		r.refuses(binding(probe("1500m"), false), "it needs 2 cpu (zone 0 has 1 free)")
	})
	t.Run("a shared pod that binds may get any zone with room, for all its containers", func(t *testing.T) {
		r := newRig(t).katalyst(numeric, two)
		r.refuses(sharedBinding(probe("5", "5")), "it needs 10 cpu")
		r.bind(sharedBinding(shapes.Pod("first", "2500m")))
		r.fits(sharedBinding(probe("8")))
		r.bind(sharedBinding(shapes.Pod("second", "2500m")))
		r.refuses(sharedBinding(probe("6")), "zone 0 has 5500m, zone 1 has 5500m")
	})
	t.Run("numa_ids and numa_number choose the zones", func(t *testing.T) {
		const ids, number = consts.PodAnnotationCPUEnhancementNumaIDs, consts.PodAnnotationCPUEnhancementNumaNumber
		r := newRig(t).katalyst(numeric, two)
		r.fits(askingForZones(probe("12"), ids, "0-1"))
		r.fits(askingForZones(probe("12"), number, "2"))
		r.refuses(askingForZones(probe("1"), number, "3"), "numa_number is 3")
		r.refuses(askingForZones(probe("1"), ids, "2"), "numa_ids are [2]")
		r.refuses(askingForZones(probe("1"), ids, "0-99999999999"), "not valid")
		r.bind(askingForZones(shapes.Pod("first", "6"), ids, "1"))
		r.refuses(binding(probe("9"), false), "zone 0 has 8, zone 1 has 2")
	})
	t.Run("pods are sized by the mean capacity of the zones", func(t *testing.T) {
		r := newRig(t).katalyst(numeric, []string{"12", "4"})
		r.refuses(binding(probe("10"), false), "10 cpu")
		r.bind(binding(shapes.Pod("exclusive", "10"), true))
		r.refuses(binding(probe("1"), false), "zone 0 has 0, zone 1 has 0")
	})
	t.Run("a reclaimed pod takes no dedicated room, whenever it is seen", func(t *testing.T) {
		pod := reclaimedPod("reclaimed", "1k", "1Gi")
		grants := []grant{granted(pod, 0, "6"), granted(pod, 1, "6")}
		before := newRig(t)
		before.start(pod)
		before.katalyst(numeric, two, grants...).fits(binding(probe("8"), true))
		after := newRig(t).katalyst(numeric, two, grants...)
		after.start(pod)
		after.fits(binding(probe("8"), true))
	})
}
