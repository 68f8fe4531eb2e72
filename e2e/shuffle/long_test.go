//go:build long

package shuffle_test

import (
	"fmt"
	"testing"
)

func TestLongRunOfShuffleOperations(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed+2), func(t *testing.T) { mixShuffleOperations(t, seed+2, 1000) })
	}
}
