//go:build long

package chaos_test

import (
	"fmt"
	"testing"
)

// Six seeds of 5 rounds of 33 faults are 990 faults. The checks for leaks add at least 8 for each seed.
func TestManyFaultsBreakNoPromise(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed+2), func(t *testing.T) {
			t.Parallel()
			// At full speed, the load of three seeds fills two cores.
			injectFaults(t, plan{seed: seed + 2, rounds: 5, repeats: 3, slowdown: 4})
		})
	}
}
