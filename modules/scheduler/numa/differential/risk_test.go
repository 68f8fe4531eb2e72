package differential

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// risk is what can come of binding a pod that the kubelet admits, and that takes no room which an immediate restart would need.
type risk string

const (
	noRisk       risk = ""
	stopsKubelet risk = "the kubelet may not start again"
	diesAlone    risk = "a restart kills it, even with no other pod on the node"
	getsKilled   risk = "a restart kills a pod once others have left"
	getsRejected risk = "it is rejected if others leave and the kubelet restarts first"
)

// riskOf asks the kubelet's own managers. It does not change the machine.
func (s *simulation) riskOf(pod *corev1.Pod) risk {
	with := s.copyWithout(s.oracle, nil)
	if with.Admit(s.t.Context(), pod) != nil {
		// A plugin's choice among equal devices has made the difference.
		return noRisk
	}
	if with.MixesMemoryGroups() {
		return stopsKubelet
	}
	with.Start(pod.UID)
	casualties, err := with.RehearseRestart(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	if slices.ContainsFunc(casualties, func(casualty machine.Casualty) bool { return casualty.Pod.UID == pod.UID }) {
		return diesAlone
	}
	for _, leaving := range s.departures() {
		without := s.copyWithout(s.oracle, leaving)
		if len(s.crowdedOut(s.copyWithout(with, leaving).Restart)) > len(s.crowdedOut(without.RehearseRestart)) {
			return getsKilled
		}
		admittedAfterRestart, err := without.AdmitsAfterRestart(s.t.Context(), pod)
		if err != nil {
			s.t.Fatal(err)
		}
		if !admittedAfterRestart && without.Admit(s.t.Context(), pod) == nil {
			return getsRejected
		}
	}
	return noRisk
}

// departures lists every set of up to three pods. A risk that this overlooks counts against keelson.
func (s *simulation) departures() [][]*simulatedPod {
	if len(s.oracle.Zones) > 4 {
		// The managers would take many minutes.
		return nil
	}
	sets := [][]*simulatedPod{nil}
	for _, p := range s.pods {
		for _, set := range sets {
			if len(set) < 3 {
				sets = append(sets, append(slices.Clone(set), p))
			}
		}
	}
	return sets
}

func (s *simulation) copyWithout(m *machine.Machine, leaving []*simulatedPod) *machine.Machine {
	clone, err := m.Clone()
	if err != nil {
		s.t.Fatal(err)
	}
	for _, p := range leaving {
		clone.Release(p.UID)
	}
	return clone
}

func TestAKubeletMayNotStartOnceAPodHasBrokenUpAMemoryGroup(t *testing.T) {
	spec := machine.Standard("best-effort", "container")
	spec.Zones[1].Devices = map[corev1.ResourceName]int64{shapes.GPU: 1}
	m, err := machine.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	// The memory of the first spans both zones. The second is hinted to its GPU's zone alone.
	for _, pod := range []*corev1.Pod{shapes.Pod("wide", "2 memory=70Gi"), shapes.Pod("small", "2 gpu=1")} {
		if rejection := m.Admit(t.Context(), pod); rejection != nil {
			t.Fatal(rejection)
		}
	}
	if !m.MixesMemoryGroups() {
		t.Fatalf("the groups are %v", m.MemoryGroups())
	}
	// Each try fails with a chance of at least one in eight.
	for range 500 {
		if m.CheckMemoryCheckpoint() != nil {
			return
		}
	}
	t.Error("the memory manager always accepts its checkpoint")
}
