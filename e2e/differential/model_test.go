package differential

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/e2e/sandbox/machine"
	"github.com/keelson-io/keelson/e2e/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

func TestTheModelNeverAcceptsWhatTheKubeletRejects(t *testing.T) { compareAdmissions(t, 8000) }

func TestAnEmptyNodeTakesEveryPodThatItsKubeletAdmits(t *testing.T) { compareOnEmptyNode(t, 3000) }

func compareOnEmptyNode(t *testing.T, pods int) {
	oracle, err := machine.New(machine.Standard("single-numa-node", "container"))
	if err != nil {
		t.Fatal(err)
	}
	tracker, r := newTracker(t, oracle, clock.RealClock{}), rand.New(rand.NewPCG(1, 1))
	snapshot(t, oracle, "nrt")(tracker)
	model, _, _ := tracker.Usage(node)
	for i := range pods {
		pod := shapes.Random(r, fmt.Sprint("pod-", i), shapes.Limits{CPUs: pick(r, 7, 15), MemoryGi: 14})
		if demand := kubelet.DemandOf(pod); demand != nil {
			refusal, rejection := model.Admit(kubelet.Usage{}, demand).Refusal, oracle.Admit(t.Context(), pod)
			if oracle.Release(pod.UID); (refusal == nil) != (rejection == nil) {
				t.Errorf("%s: the model accepts: %t, the kubelet: %t", shapes.Describe(pod), refusal == nil, rejection == nil)
			}
		}
	}
}

type tally struct{ admissions, accepted, refused int }

func compareAdmissions(t *testing.T, admissions int) {
	var total tally
	byPolicy := map[string]tally{}
	for seed := uint64(0); total.admissions < admissions && !t.Failed(); seed++ {
		policy, one := compareMachine(t, seed)
		sum := byPolicy[policy]
		for _, into := range []*tally{&total, &sum} {
			*into = tally{into.admissions + one.admissions, into.accepted + one.accepted, into.refused + one.refused}
		}
		byPolicy[policy] = sum
	}
	share := 100 * float64(total.refused) / float64(total.accepted)
	t.Logf("of %d admissions the kubelet accepted %d, and the model refused %d of those (%.2f%%); by policy: %+v",
		total.admissions, total.accepted, total.refused, share, byPolicy)
	if share >= 1 {
		t.Errorf("the model refuses %.2f%% of what the kubelet accepts, want under 1%%", share)
	}
}

// compareMachine tells the model the true state before each admission.
func compareMachine(t *testing.T, seed uint64) (policy string, count tally) {
	r := rand.New(rand.NewPCG(seed, 0))
	oracle, limits := randomMachine(t, r)
	tracker := newTracker(t, oracle, clock.RealClock{})
	snapshot(t, oracle, "nrt")(tracker)
	model, _, _ := tracker.Usage(node)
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
		before, groups, zones := truth(model, oracle), oracle.MemoryGroups(), oracle.Used()
		prediction, rejection := model.Admit(before, demand), oracle.Admit(t.Context(), pod)
		oracle.Start(pod.UID)
		situation := func() string {
			return fmt.Sprintf("seed %d: %s on %+v with %v used and groups %v", seed, shapes.Describe(pod), oracle.Spec, zones, groups)
		}
		count.admissions++
		switch {
		case rejection != nil && prediction.Refusal == nil:
			t.Errorf("the model accepts what the kubelet rejects (%v)\n%s", rejection, situation())
		case rejection == nil && prediction.Refusal == nil:
			count.accepted, running = count.accepted+1, append(running, pod)
			if after := truth(model, oracle); !slices.ContainsFunc(prediction.Placements, func(o kubelet.Placement) bool {
				// Memory that an init container gives back to a group leaves its zones in another split.
				return !o.Init.Groups().IsZero() || before.Plus(o.Used).Plus(o.Held).Overlaps(after)
			}) {
				t.Errorf("the kubelet's placement, %v, is none of the predicted ones\n%s", oracle.Used(), situation())
			}
		case rejection == nil:
			count.accepted, count.refused = count.accepted+1, count.refused+1
			oracle.Release(pod.UID)
		}
		// A pod that keelson would not have bound can leave a memory group broken.
		if prediction.Refusal != nil && !reflect.DeepEqual(groups, oracle.MemoryGroups()) {
			break
		}
	}
	return oracle.Policy, count
}

func truth(model *kubelet.Machine, oracle *machine.Machine) kubelet.Usage {
	zones := oracle.Used()
	used := model.NewUsage(func(r, zone int) int64 {
		if name := model.Resources[r].Name; name != corev1.ResourceCPU {
			return zones[zone][name]
		}
		return 1000 * zones[zone][corev1.ResourceCPU]
	})
	for _, cells := range oracle.MemoryGroups() {
		var set kubelet.Mask
		for _, zone := range cells {
			set |= 1 << zone
		}
		used = used.WithGroup(set)
	}
	return used
}
