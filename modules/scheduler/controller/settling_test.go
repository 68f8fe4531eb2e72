package controller

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
)

func TestTheLastReportOfARunIsAlwaysPassedOn(t *testing.T) {
	for name, tc := range map[string]struct{ steps, want string }{
		"the first at once":                  {"1", "1"},
		"a change only after a moment":       {"1 2", "1"},
		"only the last of a run":             {"1 2 3 4 wait", "1 4"},
		"each of two runs":                   {"1 2 wait 3 wait", "1 2 3"},
		"none after the removal":             {"1 2 remove wait", "1 remove"},
		"a new object at once":               {"1 2 remove 3 wait", "1 remove 3"},
		"keelson's own at once, and no less": {"1 2 own wait", "1 own"},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			note := func(report *numa.NodeResourceTopology) { got = append(got, report.ResourceVersion) }
			clock := clocktesting.NewFakeClock(metav1.Now().Time)
			reports := &settlingReports{clock: clock, set: note, remove: note, waiting: map[string]*numa.NodeResourceTopology{}}
			for step := range strings.FieldsSeq(tc.steps) {
				report := &numa.NodeResourceTopology{ObjectMeta: metav1.ObjectMeta{Name: "node", ResourceVersion: step}}
				switch step {
				case "wait":
					clock.Step(settleTime)
				case "remove":
					reports.onRemove(report)
				case "own":
					metav1.SetMetaDataAnnotation(&report.ObjectMeta, facts.HeartbeatAnnotation, "now")
					reports.onSet(report)
				default:
					reports.onSet(report)
				}
			}
			if strings.Join(got, " ") != tc.want {
				t.Errorf("passed on %v, want %s", got, tc.want)
			}
		})
	}
}
