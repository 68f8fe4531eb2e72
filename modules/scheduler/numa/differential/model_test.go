package differential

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestTheModelNeverAcceptsWhatTheKubeletRejects(t *testing.T) {
	compareAdmissions(t, runSize(8000, 2000))
}

func TestAnEmptyNodeTakesEveryPodThatItsKubeletAdmits(t *testing.T) {
	compareOnEmptyNode(t, runSize(3000, 1000))
}

// modelOf reads the machine's report as the scheduler does.
func modelOf(t *testing.T, oracle *machine.Machine) *kubelet.Machine {
	tracker := newTracker(t, oracle, nrtWithFingerprint, clock.RealClock{})
	snapshot(t, oracle, nrtWithFingerprint)(tracker)
	return tracker.Usage(node).Machine
}

func compareOnEmptyNode(t *testing.T, pods int) {
	oracle, err := machine.New(machine.Standard("single-numa-node", "container"))
	if err != nil {
		t.Fatal(err)
	}
	model := modelOf(t, oracle)
	r := rand.New(rand.NewPCG(1, 1))
	for i := range pods {
		pod := shapes.Random(r, fmt.Sprint("pod-", i), shapes.Limits{CPUs: pick(r, 7, 15), MemoryGi: 14})
		demand := kubelet.DemandOf(pod)
		if demand == nil {
			continue
		}
		predicted := model.Admit(kubelet.Usage{}, demand).Refusal == nil
		admitted := oracle.Admit(t.Context(), pod) == nil
		oracle.Release(pod.UID)
		if predicted != admitted {
			t.Errorf("%s: the model accepts: %t, the kubelet: %t", shapes.Describe(pod), predicted, admitted)
		}
	}
}

func compareAdmissions(t *testing.T, admissions int) {
	var total verdictCounts
	byPolicy := map[string]verdictCounts{}
	tried := 0
	for seed := uint64(0); tried < admissions && !t.Failed(); seed++ {
		policy, pods, counts := compareMachine(t, seed)
		tried += pods
		total.add(counts)
		sum := byPolicy[policy]
		sum.add(counts)
		byPolicy[policy] = sum
	}
	t.Logf("in %d admissions, the model %v", tried, total)
	for policy, counts := range byPolicy {
		t.Logf("under %s, it %v", policy, counts)
	}
	total.checkRefusals(t, "from the true state", 1)
}

// compareMachine tries up to 40 pods on one machine, and tells the model the true state before each.
func compareMachine(t *testing.T, seed uint64) (policy string, tried int, counts verdictCounts) {
	r := rand.New(rand.NewPCG(seed, 0))
	oracle, limits := randomMachine(t, r)
	model := modelOf(t, oracle)
	var running []*corev1.Pod
	for i := range 40 {
		for len(running) > 0 && r.IntN(4) == 0 {
			at := r.IntN(len(running))
			oracle.Release(running[at].UID)
			running = slices.Delete(running, at, at+1)
		}
		pod := shapes.Random(r, fmt.Sprint("pod-", i), limits)
		demand := kubelet.DemandOf(pod)
		if !model.Aligns(demand) {
			continue
		}
		before := trueUsage(model, oracle)
		groups := oracle.MemoryGroups()
		zones := oracle.Used()
		describe := func() string {
			return fmt.Sprintf("seed %d: %s on %+v with %v used and groups %v",
				seed, shapes.Describe(pod), oracle.Spec, zones, groups)
		}

		prediction := model.Admit(before, demand)
		rejection := oracle.Admit(t.Context(), pod)
		oracle.Start(pod.UID)
		tried++
		switch {
		case rejection != nil && prediction.Refusal == nil:
			t.Errorf("the model accepts what the kubelet rejects (%v)\n%s", rejection, describe())
		case rejection == nil && prediction.Refusal == nil:
			counts.admitted++
			running = append(running, pod)
			if !foresaw(prediction, before, trueUsage(model, oracle)) {
				t.Errorf("the kubelet's placement, %v, is none of the predicted ones\n%s", oracle.Used(), describe())
			}
		case rejection == nil:
			counts.admitted++
			counts.refused++
			oracle.Release(pod.UID)
		}
		// A pod that keelson would not have bound can leave a memory group broken.
		if prediction.Refusal != nil && !reflect.DeepEqual(groups, oracle.MemoryGroups()) {
			break
		}
	}
	return oracle.Policy, tried, counts
}

// foresaw reports whether one of the predicted placements leads from before to after.
func foresaw(prediction kubelet.Prediction, before, after kubelet.Usage) bool {
	return slices.ContainsFunc(prediction.Placements, func(p kubelet.Placement) bool {
		// Memory that an init container gives back to a group leaves its zones in another split.
		return !p.InitMemory.MemoryGroups().IsZero() || before.Plus(p.Used).Plus(p.InitKept).Overlaps(after)
	})
}

func trueUsage(model *kubelet.Machine, oracle *machine.Machine) kubelet.Usage {
	zones := oracle.Used()
	used := model.NewUsage(func(r, zone int) int64 {
		name := model.Resources[r].Name
		if name == corev1.ResourceCPU {
			return 1000 * zones[zone][name]
		}
		return zones[zone][name]
	})
	for _, group := range oracle.MemoryGroups() {
		var set kubelet.Mask
		for _, zone := range group {
			set |= 1 << zone
		}
		used = used.WithMemoryGroup(set)
	}
	return used
}
