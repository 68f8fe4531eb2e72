package health

import (
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

func withRepair(a *settings.Agent) {
	a.Repair = &settings.Repair{After: metav1.Duration{Duration: 2 * time.Minute}, Restarts: 2, Condition: "Failed"}
}

func TestEachRestartGetsItsTimeAndThenTheNodeIsHandedOver(t *testing.T) {
	s := newSimulation(testAgent(t, withRepair), 3)
	for _, step := range []struct {
		after             time.Duration
		problem           Problem
		restart, handOver bool
	}{
		{after: 0, problem: DevicesMissing},
		{after: 119 * time.Second, problem: DevicesMissing},
		{after: 2 * time.Minute, problem: DevicesMissing, restart: true},
		{after: 121 * time.Second, problem: NoPod},
		// A pod that works for a moment does not start the count again.
		{after: 125 * time.Second, problem: NoProblem},
		{after: 130 * time.Second, problem: PodNotReady},
		{after: 4 * time.Minute, problem: PodNotReady, restart: true},
		{after: 359 * time.Second, problem: PodNotReady},
		{after: 6 * time.Minute, problem: PodNotReady, handOver: true},
		{after: time.Hour, problem: NoProblem, handOver: true},
		{after: time.Hour + 10*time.Second, problem: NoProblem},
	} {
		s.set(0, step.problem)
		node := s.decide(at(time.Hour + step.after)).Nodes[0]
		if node.RestartDue() != step.restart || (len(node.HandOvers()) > 0) != step.handOver {
			t.Errorf("%+v: the decision is %+v", step, node.Agents[0])
		}
	}
}

func TestNoNodeStaysHandedOverForAProbeOrIsHandedOverWithoutItsTaint(t *testing.T) {
	s := newSimulation(testAgent(t, withRepair), 3)
	s.set(0, PodNotReady)
	s.set(1, NoPod)
	s.nodes[1].Agents[0].TaintBlocksAgent = true
	var decision Decision
	for hour := range time.Duration(5) {
		decision = s.decide(at((1 + hour) * time.Hour))
	}
	if len(decision.Nodes[0].HandOvers()) != 1 || len(decision.Nodes[1].HandOvers()) != 0 {
		t.Fatalf("the records are %+v and %+v", s.nodes[0].Stored, s.nodes[1].Stored)
	}
	s.set(0, ProbeFails)
	s.decide(at(6 * time.Hour))
	if node := s.decide(at(7 * time.Hour)).Nodes[0]; len(node.HandOvers()) != 0 {
		t.Errorf("with only the probe failing, the record is %+v", node.Records())
	}
}

func TestARestartDoesNotHideADeadDevice(t *testing.T) {
	const gpu = "nvidia.com/gpu"
	agent := testAgent(t, withRepair, func(a *settings.Agent) { a.Devices = []corev1.ResourceName{gpu} })
	s := newSimulation(agent, 3)
	observe := func(has, offers string, now time.Time) AgentDecision {
		node := s.nodes[0].Node
		node.Status.Capacity = corev1.ResourceList{gpu: resource.MustParse(has)}
		node.Status.Allocatable = corev1.ResourceList{gpu: resource.MustParse(offers)}
		WriteRecords(node, s.nodes[0].Stored)
		s.nodes[0].Agents[0] = agent.StatusOn(node, []*corev1.Pod{testPod("plugin", "a", corev1.ConditionTrue)})
		return s.decide(now).Nodes[0].Agents[0]
	}
	observe("8", "7", at(time.Hour))
	if !observe("8", "7", at(2*time.Hour)).Restart {
		t.Fatal("the plugin is not restarted")
	}
	if got := observe("7", "7", at(3*time.Hour)); got.State != Unhealthy {
		t.Errorf("with seven GPUs left, the agent is %s", got.State)
	}
	if got := observe("8", "8", at(4*time.Hour)); got.State != Recovering {
		t.Errorf("with all eight back, the agent is %s", got.State)
	}
}

func TestACrashLoopDoesNotLiftTheTaintAgain(t *testing.T) {
	s := newSimulation(testAgent(t), 3)
	crash := func(now time.Time) bool {
		s.set(0, PodNotReady)
		s.nodes[0].Agents[0].KeptOut = "gpu/driver"
		return s.decide(now).Nodes[0].Agents[0].Open
	}
	crash(at(time.Hour))
	s.set(0, NoProblem)
	s.nodes[0].Agents[0].KeptOut = ""
	s.decide(at(2 * time.Hour))
	if crash(at(2*time.Hour + time.Second)) {
		t.Error("the second crash lifts the taint")
	}
}

func TestNoRepairIsEverUnboundedOrAgainstASafetyLimit(t *testing.T) {
	agent := testAgent(t, withRepair)
	var restarts, handOvers int
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		now := at(time.Hour)
		s := newSimulation(agent, 1+random.IntN(12))
		inThisFailure := make([]int, len(s.nodes))
		var lastTripped time.Time
		for range 300 {
			now = now.Add(time.Duration(1+random.IntN(60)) * time.Second)
			for i := range s.nodes {
				if random.IntN(20) == 0 {
					s.set(i, []Problem{NoProblem, NoProblem, NoProblem, NoProblem, NoProblem, ProbeFails, DevicesMissing}[random.IntN(7)])
				}
			}
			if random.IntN(20) == 0 {
				s.memory = nil
			}
			decision := s.decide(now)
			if len(decision.Limits) > 0 {
				lastTripped = now
			}
			for i, node := range decision.Nodes {
				a := node.Agents[0]
				handedOver := a.Record.HandedOver && !node.Stored[agent.Name].HandedOver
				switch {
				case a.Record.DownSince.IsZero():
					inThisFailure[i] = 0
					continue
				case a.Restart:
					inThisFailure[i]++
					restarts++
				case handedOver:
					handOvers++
				default:
					continue
				}
				wrongCount := inThisFailure[i] > agent.Repair.Restarts || (handedOver && inThisFailure[i] < agent.Repair.Restarts)
				if wrongCount || !a.Down() || !a.Record.Tainted || now.Sub(lastTripped) < s.cfg.CoolDown.Duration {
					t.Fatalf("seed %d: node %d is repaired at %s, after %d restarts, with %+v", seed, i, now, inThisFailure[i], a)
				}
			}
		}
	}
	if restarts < 500 || handOvers < 100 {
		t.Errorf("only %d restarts and %d hand-overs were checked", restarts, handOvers)
	}
}

func TestTheTaintIsLiftedOnceAndBrieflyForEachDaemonSetThatItKeepsOut(t *testing.T) {
	s := newSimulation(testAgent(t), 3)
	s.set(0, PodNotReady)
	s.decide(at(0).Add(time.Hour))
	now := at(2 * time.Hour)
	for i, step := range []struct {
		wait    time.Duration
		keptOut string
		taint   bool
	}{
		{keptOut: "", taint: true},
		{keptOut: "gpu/driver"},
		{keptOut: "gpu/driver", wait: openTime, taint: true},
		{keptOut: "gpu/driver", wait: time.Hour, taint: true},
		{keptOut: "gpu/driver, gpu/toolkit"},
		{keptOut: "", taint: true},
		{keptOut: "gpu/driver"},
	} {
		now = now.Add(step.wait)
		s.nodes[0].Agents[0].KeptOut = step.keptOut
		node := s.decide(now).Nodes[0]
		if node.Tainted() != step.taint || node.EvictionDue() != step.taint {
			t.Errorf("step %d: the decision is %+v", i, node.Agents[0])
		}
	}
}
