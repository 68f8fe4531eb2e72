package kubelet

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDecideTriesEachAnswerThatTheIntervalsAllow(t *testing.T) {
	m := machineOf(gpu, 8, 8)
	// Each zone has 2 to 6 free, and 8 are free in total.
	used := Usage{amounts: []Interval{{Lo: 2, Hi: 6}, {Lo: 2, Hi: 6}, exactly(8)}}
	for name, tc := range map[string]struct {
		// atLeast has what is asked of zone 0, and perhaps of zone 1.
		atLeast []int64
		// want has each run's answer, and what it then takes to be free.
		want []string
	}{
		"certainly true":  {atLeast: []int64{2}, want: []string{"true: 2 to 6, 2 to 6 (8)"}},
		"certainly false": {atLeast: []int64{7}, want: []string{"false: 2 to 6, 2 to 6 (8)"}},
		"open, and each answer narrows both zones": {
			atLeast: []int64{5},
			want:    []string{"true: 5 to 6, 2 to 3 (8)", "false: 2 to 4, 4 to 6 (8)"},
		},
		"a no to two open conditions narrows nothing": {
			atLeast: []int64{3, 4},
			want:    []string{"true: 3 to 4, 4 to 5 (8)", "false: 2 to 6, 2 to 6 (8)"},
		},
		"a yes to two conditions that exclude each other is impossible": {
			atLeast: []int64{5, 5},
			want:    []string{"impossible", "false: 2 to 6, 2 to 6 (8)"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			a := &attempt{}
			for more := true; more; more = a.branches.nextRun() {
				a.startRun(m, used, searchOptions{})
				var conditions []condition
				for zone, n := range tc.atLeast {
					conditions = append(conditions, atLeast(m.amountsOf(a.available, 0), 1<<zone, n))
				}
				answer := a.decide(conditions...)
				if a.impossible {
					got = append(got, "impossible")
				} else {
					got = append(got, fmt.Sprintf("%t: %s", answer, describe(m, a.available)))
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("runs (-want +got):\n%s", diff)
			}
		})
	}
}
