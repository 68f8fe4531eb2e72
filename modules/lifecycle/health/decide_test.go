package health

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestNoEvictionIsEverEarlyUntaintedOrAgainstASafetyLimit(t *testing.T) {
	agent := testAgent(t)
	evictions := 0
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		now := at(time.Hour)
		s := newSimulation(agent, 1+random.IntN(20))
		down := make([]bool, len(s.nodes))
		lastHealthy := slices.Repeat([]time.Time{now}, len(s.nodes))
		var lastTripped time.Time
		for range 300 {
			now = now.Add(time.Duration(1+random.IntN(30)) * time.Second)
			failed := 0
			for i := range s.nodes {
				staysDown := down[i] && random.IntN(20) > 0
				down[i] = staysDown || random.IntN(100) == 0
				s.set(i, NoProblem)
				if down[i] {
					s.set(i, PodNotReady)
					failed++
				}
			}
			if failed == len(s.nodes) || (failed >= 3 && failed*5 > len(s.nodes)) {
				lastTripped = now
			}
			if random.IntN(20) == 0 {
				s.memory = nil // a new leader has only the records
			}
			for i, node := range s.decide(now).Nodes {
				if node.Agents[0].State == Healthy {
					lastHealthy[i] = now
				}
				if !node.EvictionDue() {
					continue
				}
				evictions++
				early := now.Sub(lastHealthy[i]) < agent.EvictAfter.Duration
				coolingDown := now.Sub(lastTripped) < s.cfg.CoolDown.Duration
				if !down[i] || !node.Tainted() || early || coolingDown {
					t.Fatalf("seed %d: node %d is evicted at %s, %s after a limit was tripped, with %+v",
						seed, i, now, now.Sub(lastTripped), node.Records())
				}
			}
		}
	}
	if evictions < 1000 {
		t.Errorf("only %d evictions were checked", evictions)
	}
}

func TestEachDeadlineLeadsToTheNextActionAndTheLastToNone(t *testing.T) {
	s := newSimulation(testAgent(t), 3)
	s.set(0, PodNotReady)
	failed := at(time.Hour)
	for _, step := range []struct {
		now, nextDeadline time.Time
		taint, evict      bool
	}{
		{now: failed, nextDeadline: failed.Add(time.Minute)},
		{now: failed.Add(time.Minute), nextDeadline: failed.Add(3 * time.Minute), taint: true},
		{now: failed.Add(3 * time.Minute), taint: true, evict: true},
	} {
		decision := s.decide(step.now)
		got := decision.Nodes[0].Agents[0]
		if got.Taint != step.taint || got.Evict != step.evict || !decision.NextDeadline.Equal(step.nextDeadline) {
			t.Errorf("%+v: taint is %t, evict %t, and the next deadline %s", step, got.Taint, got.Evict, decision.NextDeadline)
		}
	}
}

func TestARestartLongAfterAnEarlierOneUnderAFailedProbeEvictsNothing(t *testing.T) {
	s := newSimulation(testAgent(t), 3)
	s.set(0, PodNotReady)
	s.decide(at(time.Hour))
	s.set(0, ProbeFails)
	decision := s.decide(at(time.Hour + 5*time.Second))
	for !decision.NextDeadline.IsZero() {
		decision = s.decide(decision.NextDeadline)
	}

	s.set(0, PodNotReady)
	restart := at(5 * time.Hour)
	if s.decide(restart).Nodes[0].EvictionDue() {
		t.Error("eviction is due as soon as the agent restarts")
	}
	if !s.decide(restart.Add(3 * time.Minute)).Nodes[0].EvictionDue() {
		t.Error("eviction is not due when the agent has been down for evictAfter")
	}
}

func TestARecordOfTheLastReleaseKeepsItsDeadlines(t *testing.T) {
	const stored = `{"a":{"unhealthySince":"2026-01-02T03:00:00Z","downSince":"2026-01-02T03:00:30Z"}}`
	failed := time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	s := newSimulation(testAgent(t, withRepair), 3)
	s.nodes[0].Node.Annotations = map[string]string{"keelson.io/agent-health": stored}
	s.nodes[0].Stored = ReadRecords(s.nodes[0].Node)
	s.set(0, PodNotReady)
	taintAt := s.decide(failed.Add(45 * time.Second)).NextDeadline
	if !taintAt.Equal(failed.Add(time.Minute)) {
		t.Errorf("the taint is due at %s", taintAt)
	}
	evictAt := failed.Add(30*time.Second + 3*time.Minute)
	if s.decide(evictAt.Add(-time.Second)).Nodes[0].EvictionDue() || !s.decide(evictAt).Nodes[0].EvictionDue() {
		t.Errorf("eviction does not fall due at %s", evictAt)
	}
}

func TestTheAnnotationKeepsItsFormat(t *testing.T) {
	const stored = `{"a":{"unhealthySince":"2026-01-02T03:04:05.678Z","downSince":"2026-01-02T03:04:06Z",` +
		`"readySince":"2026-01-02T03:04:07Z","tainted":true,"halted":true,"coolUntil":"2026-01-02T03:04:08Z"},"b":{}}`
	node := testNode(0)
	node.Annotations = map[string]string{"keelson.io/agent-health": stored}
	rewritten := testNode(0)
	WriteRecords(rewritten, ReadRecords(node))
	if got := rewritten.Annotations[Annotation]; got != stored {
		t.Errorf("the annotation is written back as %s", got)
	}
}
