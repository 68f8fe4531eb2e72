//go:build long

package chaos_test

import (
	"fmt"
	"testing"
)

func TestManyFaultsBreakNoPromise(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed+2), func(t *testing.T) {
			t.Parallel()
			injectFaults(t, seed+2, 2)
		})
	}
}
