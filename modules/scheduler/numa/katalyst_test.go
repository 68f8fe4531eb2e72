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
