//go:build long

package e2e

import (
	"fmt"
	"testing"
	"time"
)

func TestLongRunOfChurn(t *testing.T) {
	for _, report := range []string{"nrt", "cnr"} {
		t.Run(report, func(t *testing.T) {
			compareUnderChurn(t, churn{nodes: 50, pods: 5000, lag: 10 * time.Second, report: report, kills: 2})
		})
	}
}

func TestLongRunOfShuffleOperations(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed+2), func(t *testing.T) { mixShuffleOperations(t, seed+2, 1000) })
	}
}

func TestManyFaultsBreakNoPromise(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed+2), func(t *testing.T) {
			t.Parallel()
			injectFaults(t, seed+2, 16)
		})
	}
}
