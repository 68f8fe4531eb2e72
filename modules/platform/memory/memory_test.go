package memory

import (
	"slices"
	"testing"
)

func TestMemoryIsReleasedOnceAfterEachBurstAndNeverDuringOne(t *testing.T) {
	watch := burstWatch{quietNeeded: 1}
	lull := make([]uint64, quietIntervals-1)
	var total uint64
	var releasedAt []int
	for i, mebibytes := range slices.Concat([]uint64{500, 10, 1, 40}, lull, []uint64{40}, lull, lull, []uint64{10}, lull, lull) {
		total += mebibytes << 20
		if watch.justEnded(total) {
			releasedAt = append(releasedAt, i)
		}
	}
	if want := []int{2, 3 + 2*quietIntervals}; !slices.Equal(releasedAt, want) {
		t.Errorf("memory is released in the intervals %v, want %v", releasedAt, want)
	}
}
