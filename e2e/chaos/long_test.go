//go:build long

package chaos_test

import (
	"fmt"
	"testing"
)

// Six seeds of 14 rounds of 12 faults are 1,008 faults. The checks for leaks add at least 8 for each seed.
func TestManyFaultsBreakNoPromise(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed+2), func(t *testing.T) {
			t.Parallel()
			injectFaults(t, seed+2, 14)
		})
	}
}
