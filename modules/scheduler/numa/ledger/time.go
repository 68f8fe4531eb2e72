package ledger

import (
	"math"
	"time"
)

// timestamp orders the events that the ledger sees. It is nanoseconds of
// wall time, raised where needed so that no two events have the same one.
type timestamp int64

const (
	// afterInFlight is later than all that has happened, and than the admission of every pod in flight.
	afterInFlight timestamp = math.MaxInt64 / 2
	// never is the time of an event that has not been seen.
	never timestamp = math.MaxInt64
)

func (t timestamp) add(d time.Duration) timestamp { return t + timestamp(d) }

func (t timestamp) since(earlier timestamp) time.Duration { return time.Duration(t - earlier) }

// window is a span of time, with both ends included.
type window struct{ opens, closes timestamp }

func (w window) empty() bool { return w.opens > w.closes }
