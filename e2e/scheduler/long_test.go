//go:build long

package scheduler_test

import (
	"testing"
	"time"
)

func TestLongRunOfChurn(t *testing.T) {
	for _, report := range []string{"nfd", "cnr"} {
		t.Run(report, func(t *testing.T) {
			compareUnderChurn(t, churn{nodes: 50, pods: 5000, lag: 10 * time.Second, report: report, kills: 2})
		})
	}
}

func TestLongRunOfGangs(t *testing.T) { runContest(t, 2, 500, 2) }
