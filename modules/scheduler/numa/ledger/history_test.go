package ledger

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func names(set podSet) string {
	var all []string
	for p := range set {
		all = append(all, string(p.uid))
	}
	slices.Sort(all)
	return strings.Join(all, "")
}

func TestTheSetsOfPodsThatANodeCanHaveHeld(t *testing.T) {
	for name, tc := range map[string]struct {
		pods []seen
		// want has the names in each set, latest set first.
		want []string
	}{
		"a node with no pods was empty": {want: []string{""}},
		"pods arrive in the order of their binds": {
			pods: []seen{{name: "a", cpus: 1, bound: 1}, {name: "b", cpus: 1, bound: 2}},
			want: []string{"ab", "a", ""},
		},
		"a report does not go back before a pod that an earlier one included": {
			pods: []seen{{name: "a", cpus: 1, bound: 1, admitted: 2, reported: true}, {name: "b", cpus: 1, bound: 3}},
			want: []string{"ab", "a"},
		},
		"a terminating pod may or may not have been freed": {
			pods: []seen{{name: "a", cpus: 1, bound: 1, admitted: 2, terminating: 3, reported: true}},
			want: []string{"", "a"},
		},
		"a pod that was gone before another was bound never shared the node with it": {
			pods: []seen{
				{name: "a", cpus: 1, bound: 1, admitted: 2, terminating: 3, gone: 4, reported: true},
				{name: "b", cpus: 1, bound: 5},
			},
			want: []string{"b", "", "a"},
		},
		"a pod that was admitted before another began to terminate was there when that one left": {
			pods: []seen{
				{name: "a", cpus: 1, bound: 1, admitted: 2, terminating: 5, gone: 6, reported: true},
				{name: "b", cpus: 1, bound: 3, admitted: 4},
			},
			want: []string{"b", "ab", "a"},
		},
		"an arrival and a departure that overlap can have happened in either order": {
			pods: []seen{
				{name: "a", cpus: 1, bound: 1, admitted: 2, terminating: 3, gone: 6, reported: true},
				{name: "b", cpus: 1, bound: 4, admitted: 5},
			},
			want: []string{"b", "ab", "", "a"},
		},
		"pods leave in the order in which they were gone": {
			pods: []seen{
				{name: "a", cpus: 1, bound: 1, admitted: 3, terminating: 5, gone: 8, reported: true},
				{name: "b", cpus: 1, bound: 2, admitted: 4, terminating: 6, gone: 7, reported: true},
			},
			want: []string{"", "a", "ab"},
		},
		"a pod that went without being admitted was never there": {
			pods: []seen{{name: "a", cpus: 1, bound: 1, terminating: 2, gone: 3}},
			want: []string{""},
		},
		"nor was a pod whose bind is held": {
			pods: []seen{{name: "a", cpus: 1, bound: 1, held: true}},
			want: []string{""},
		},
		"of sets that differ only in pods that are not aligned, the latest is kept": {
			pods: []seen{{name: "a", cpus: 1, bound: 1}, {name: "x", bound: 2}},
			want: []string{"ax", ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, set := range nodeWith(reportOf(8), tc.pods...).matchInAPIOrder(func([]*podRecord) bool { return true }) {
				got = append(got, names(set))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("sets (-want +got):\n%s", diff)
			}
		})
	}
}
