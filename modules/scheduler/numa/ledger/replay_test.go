package ledger

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// timelineOf takes the report to include the pods that are marked as reported, and to be older than the others.
func timelineOf(n *node) *timeline {
	return n.timeline(interpretation{Report: n.report, includes: n.podsWhere(func(p *podRecord) bool { return p.reported })})
}

func endStates(result replayResult) (free []string) {
	for _, used := range result.usages {
		free = append(free, describeFree(result.machine, used))
	}
	slices.Sort(free)
	return free
}

func TestReplay(t *testing.T) {
	for name, tc := range map[string]struct {
		// free is what the report shows.
		free []int64
		pods []seen
		// want has the free CPUs in each state that the replay ends in.
		want []string
		// mayFail names the pods whose shape is rejected in some order.
		mayFail []string
	}{
		"with no pods, the report stands": {free: []int64{6, 4}, want: []string{"6, 4"}},
		"pods of one shape have one order": {
			free: []int64{8, 8},
			pods: []seen{{name: "a", cpus: 3, bound: 1}, {name: "b", cpus: 3, bound: 2}, {name: "c", cpus: 3, bound: 3}},
			want: []string{"2, 5"},
		},
		"pods in flight are admitted in both orders": {
			free: []int64{8, 8},
			pods: []seen{{name: "a", cpus: 5, bound: 1}, {name: "b", cpus: 4, bound: 2}},
			want: []string{"3, 4", "4, 3"},
		},
		"a pod that was admitted before the next was bound comes first": {
			free: []int64{8, 8},
			pods: []seen{{name: "a", cpus: 5, bound: 1, admitted: 2}, {name: "b", cpus: 4, bound: 3}},
			want: []string{"3, 4"},
		},
		"a pod in flight that one order rejects may fail": {
			free:    []int64{6, 4},
			pods:    []seen{{name: "six", cpus: 6, bound: 1}, {name: "four", cpus: 4, bound: 2}},
			want:    []string{"0, 0", "2, 4"},
			mayFail: []string{"six"},
		},
		"an order that rejects a pod which we know was admitted did not happen": {
			free: []int64{6, 4},
			pods: []seen{{name: "six", cpus: 6, bound: 1, admitted: 3}, {name: "four", cpus: 4, bound: 2}},
			want: []string{"0, 0"},
		},
		"if every order rejects such a pod, no state is left": {
			free: []int64{4, 4},
			pods: []seen{{name: "six", cpus: 6, bound: 1, admitted: 2}},
		},
		"a reported pod that is gone frees its zone for a later pod": {
			free: []int64{2, 8},
			pods: []seen{
				{name: "old", cpus: 6, admitted: 1, terminating: 2, gone: 3, reported: true},
				{name: "new", cpus: 7, bound: 4},
			},
			want: []string{"1, 8"},
		},
		"if it was still terminating, the later pod may be in either zone": {
			free: []int64{2, 8},
			pods: []seen{
				{name: "old", cpus: 6, admitted: 1, terminating: 2, gone: 4, reported: true},
				{name: "new", cpus: 7, bound: 3},
			},
			want: []string{"1, 8", "8, 1"},
		},
		"a replayed pod that is gone frees the zone that the replay gave it, and has moved the next pod": {
			free: []int64{8, 8},
			pods: []seen{
				{name: "first", cpus: 6, bound: 1, admitted: 2, terminating: 5, gone: 6},
				{name: "second", cpus: 4, bound: 3, admitted: 4},
			},
			want: []string{"8, 4"},
		},
		"a pod that may have been rejected may also have moved a pod of its time": {
			free: []int64{8, 8},
			pods: []seen{
				{name: "vanished", cpus: 6, bound: 1, terminating: 3, gone: 4},
				{name: "stays", cpus: 4, bound: 2},
			},
			want: []string{"4, 8", "8, 4"},
		},
		"a pod whose bind is held is left out": {
			free: []int64{8, 8},
			pods: []seen{{name: "a", cpus: 5, bound: 1, held: true}},
			want: []string{"8, 8"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := nodeWith(reportOf(tc.free...), tc.pods...)
			result, complete := timelineOf(n).replay(effortLimit)
			if !complete {
				t.Fatal("the replay ran out of effort")
			}
			if diff := cmp.Diff(tc.want, endStates(result)); diff != "" {
				t.Errorf("free CPUs (-want +got):\n%s", diff)
			}
			var mayFail []string
			for admission := range result.mayFail {
				mayFail = append(mayFail, names(n.podsWhere(func(p *podRecord) bool { return p.demand.Shape == admission.shape })))
			}
			if diff := cmp.Diff(tc.mayFail, mayFail); diff != "" {
				t.Errorf("pods that may fail (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAReplayThatRunsOutOfEffortChargesPodsToEveryZone(t *testing.T) {
	n := nodeWith(reportOf(8, 8), seen{name: "a", cpus: 5, bound: 1})
	n.interpretations = []interpretation{{Report: n.report}}
	result := n.replayAll(replayOptions{effort: 1})[0]
	if !result.approximate {
		t.Error("the result is not marked as approximate")
	}
	if diff := cmp.Diff([]string{"3 to 8, 3 to 8"}, endStates(result)); diff != "" {
		t.Errorf("free CPUs (-want +got):\n%s", diff)
	}
}
