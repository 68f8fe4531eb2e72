package health

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestMaxUnhealthyCountsUnhealthyNodesOverNodesInScope(t *testing.T) {
	for _, tc := range []struct {
		limit            string
		nodes, unhealthy int
		trips            bool
	}{
		{limit: "20%", nodes: 100, unhealthy: 20},
		{limit: "20%", nodes: 100, unhealthy: 21, trips: true},
		{limit: "50%", nodes: 100, unhealthy: 51, trips: true},
		{limit: "20%", nodes: 3, unhealthy: 1},
		{limit: "20%", nodes: 4, unhealthy: 2},
		{limit: "20%", nodes: 4, unhealthy: 3, trips: true},
		{limit: "100%", nodes: 1, unhealthy: 1, trips: true},
		{limit: "100%", nodes: 2, unhealthy: 2, trips: true},
		{limit: "1", nodes: 100, unhealthy: 1},
		{limit: "1", nodes: 100, unhealthy: 2, trips: true},
	} {
		s := newSimulation(testAgent(t), tc.nodes)
		s.cfg.MaxUnhealthy = intstr.Parse(tc.limit)
		for i := range tc.unhealthy {
			s.set(i, PodNotReady)
		}
		limit := s.decide(at(time.Hour)).Limits[Scope{Agent: "a"}]
		if (limit != nil) != tc.trips {
			t.Errorf("%+v: the tripped limit is %+v", tc, limit)
		}
	}
}

func TestTheSelectorIsBlamedOnlyIfItMatchesNoPod(t *testing.T) {
	for problem, want := range map[Problem]string{
		NoPod:       "check its namespace and selector",
		PodNotReady: "on node-1, the cause",
		ProbeFails:  "on node-1, the cause",
	} {
		s := newSimulation(testAgent(t), 2)
		s.set(0, NoPod)
		s.set(1, problem)
		s.nodes[1].Agents[0].Cause = "the cause"
		limit := s.decide(at(time.Hour)).Limits[Scope{Agent: "a"}]
		if limit == nil || !strings.HasSuffix(limit.Reason, want) {
			t.Errorf("with problem %d the limit is %+v, want a reason that ends %q", problem, limit, want)
		}
	}
}
