package memory

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// commandHeap is how large a command's heap may get, however little of it is in use.
	commandHeap = 60 << 20
	// leastPercent is the room for garbage once most of commandHeap is in use.
	leastPercent = 40
	// Go's first goal for the heap is this, times the percentage.
	smallestHeap = 4 << 20
)

// PaceForCommand runs until the context ends. A command reads ten times what it keeps, so with a fixed
// percentage it would either collect all the time while its heap is small, or double it once it is large.
func PaceForCommand(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	percent := 0
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(samples)
		live := max(smallestHeap, int(samples[0].Value.Uint64()))
		if wanted := max(leastPercent, 100*(commandHeap-live)/live); wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
	}, 2*time.Millisecond)
}
