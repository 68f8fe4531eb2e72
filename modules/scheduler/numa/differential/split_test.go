package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/report"
)

func TestWithItsOwnReportTheModelKnowsEachZonesPartOfAPodsCPUs(t *testing.T) {
	compared := 0
	for seed := range runSize[uint64](200, 60) {
		r := rand.New(rand.NewPCG(seed, 2))
		oracle, limits := machineOfCPUsOnly(t, r)
		var running []*corev1.Pod
		for i := range 30 {
			for len(running) > 0 && r.IntN(3) == 0 {
				at := r.IntN(len(running))
				oracle.Release(running[at].UID)
				running = slices.Delete(running, at, at+1)
			}
			pod := shapes.Random(r, fmt.Sprint("pod-", i), limits)
			model, before := readOwnReport(t, oracle)
			demand := kubelet.DemandOf(pod)
			if !model.Aligns(demand) {
				continue
			}
			history := fmt.Sprintf("seed %d: %s on %+v with %v used", seed, shapes.Describe(pod), oracle.Spec, oracle.Used())
			prediction := model.AdmitExactly(before, demand)
			rejection := oracle.Admit(t.Context(), pod)
			if (rejection == nil) != (prediction.Refusal == nil) {
				t.Fatalf("the model accepts: %t, and the kubelet says %v\n%s", prediction.Refusal == nil, rejection, history)
			}
			if rejection != nil {
				continue
			}
			oracle.Start(pod.UID)
			running = append(running, pod)
			compared++
			place := kubelet.AnyOf(prediction.Placements)
			predicted := before.Plus(place.Used).Plus(place.InitKept)
			if !predicted.Minus(trueUsage(model, oracle)).IsZero() {
				t.Fatalf("the model predicts %v, and the kubelet uses %v\n%s", predicted, oracle.Used(), history)
			}
		}
	}
	if compared < 300 {
		t.Errorf("only %d pods were admitted", compared)
	}
}

func machineOfCPUsOnly(t *testing.T, r *rand.Rand) (*machine.Machine, shapes.Limits) {
	spec := machine.Spec{
		Policy:         pick(r, "none", "restricted"),
		Scope:          pick(r, "container", "pod"),
		ThreadsPerCore: pick(r, 1, 2, 2),
		ZonesPerSocket: pick(r, 1, 2),
		FullPCPUsOnly:  r.IntN(4) == 0,
	}
	cpus := pick(r, 8, 12)
	for id := range pick(r, 2, 4, 6) {
		zone := machine.Zone{CPUs: cpus, ReservedCPUs: pick(r, 0, 0, 1, 2), Memory: 17 << 30, ReservedMemory: 1 << 30}
		if id == 0 {
			zone.ReservedCPUs = max(1, zone.ReservedCPUs)
		}
		spec.Zones = append(spec.Zones, zone)
	}
	m, err := machine.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return m, shapes.Limits{CPUs: cpus * pick(r, 1, 3), MemoryGi: 4}
}

func readOwnReport(t *testing.T, oracle *machine.Machine) (*kubelet.Machine, kubelet.Usage) {
	topology, err := report.FromNRT(oracle.OwnReport(node))
	if err != nil {
		t.Fatal(err)
	}
	read := topology.LedgerReport(report.Settings{})
	return read.Machine, read.Used.WithPairedCPUs(read.PairedCPUs)
}
