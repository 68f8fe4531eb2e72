// Package memory fits the garbage collector to the daemon and to the commands.
package memory

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	interval = 2 * time.Second
	// The process is quiet if it allocates less than this in one interval.
	quietBytes = 4 << 20
	// An interval is a part of a burst if more than this is allocated in it.
	burstBytes = 32 << 20
	// A burst is over after so many quiet intervals. To release memory and take it again costs as much CPU as hundreds of binds.
	quietIntervals = 15
)

// ReleaseAfterBursts runs until the context ends. Go would keep as much again as is in use, for as long as the process lives.
func ReleaseAfterBursts(ctx context.Context) error {
	// No other burst is likely to follow the start-up at once.
	bursts := burstWatch{quietNeeded: 1}
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(allocated)
		if bursts.justEnded(allocated[0].Value.Uint64()) {
			// The first collection only moves the contents of each sync.Pool aside, and the second frees them.
			debug.FreeOSMemory()
			debug.FreeOSMemory()
		}
	}, interval)
	return nil
}

type burstWatch struct {
	allocated uint64
	inBurst   bool
	// quiet counts the latest intervals that were quiet.
	quiet, quietNeeded int
}

// justEnded takes the total that has ever been allocated, once in each interval.
func (w *burstWatch) justEnded(allocated uint64) bool {
	recent := allocated - w.allocated
	w.allocated = allocated
	if recent >= quietBytes {
		w.inBurst = w.inBurst || recent > burstBytes
		w.quiet = 0
		return false
	}
	w.quiet++
	if !w.inBurst || w.quiet < w.quietNeeded {
		return false
	}
	w.inBurst = false
	w.quietNeeded = quietIntervals
	return true
}
