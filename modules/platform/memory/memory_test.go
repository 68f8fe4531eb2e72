package memory

import (
	"slices"
	"testing"
)

func TestMemoryIsReleasedOnceAfterEachBurstAndNeverDuringOne(t *testing.T) {
	var watch burstWatch
	var total uint64
	var releasedAt []int
	for i, mebibytes := range []uint64{0, 10, 1, 500, 500, 10, 1, 0, 1, 40, 0} {
		total += mebibytes << 20
		if watch.justEnded(total) {
			releasedAt = append(releasedAt, i)
		}
	}
	if want := []int{6, 10}; !slices.Equal(releasedAt, want) {
		t.Errorf("memory is released in the intervals %v, want %v", releasedAt, want)
	}
}
