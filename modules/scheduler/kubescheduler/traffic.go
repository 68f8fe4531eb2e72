package kubescheduler

import (
	"context"
	"sync/atomic"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
)

const (
	// busyBinds are enough to keep an API server busy. More would only wait, and use memory.
	busyBinds = 64
	// maxPause is how long the loop waits for each pod at most, so that one tenant's hanging binds cannot stop it.
	maxPause = 10 * time.Millisecond

	// Events wait while there are more than fewBinds, but never longer than maxEventDelay.
	fewBinds      = 8
	maxEventDelay = 15 * time.Second
	eventsAtOnce  = 4
)

// traffic lets binds have the API server first. An Event costs it as much as a bind, and nothing waits for one.
type traffic struct {
	binds atomic.Int32
	// bindEnded wakes the scheduling loop.
	bindEnded  chan struct{}
	eventTurns chan struct{}
}

func newTraffic() *traffic {
	return &traffic{bindEnded: make(chan struct{}, 1), eventTurns: make(chan struct{}, eventsAtOnce)}
}

// beginBind counts a bind as in flight until end is called.
func (t *traffic) beginBind() (end func()) {
	t.binds.Add(1)
	return func() {
		t.binds.Add(-1)
		select {
		case t.bindEnded <- struct{}{}:
		default:
		}
	}
}

// pauseWhileBusy keeps the scheduling loop from running far ahead of the API server.
func (t *traffic) pauseWhileBusy() {
	limit := time.After(maxPause)
	for t.binds.Load() >= busyBinds {
		select {
		case <-t.bindEnded:
		case <-limit:
			return
		}
	}
}

// awaitEventTurn returns when an Event may be written. Call end once it has been.
func (t *traffic) awaitEventTurn(ctx context.Context) (end func()) {
	ctx, cancel := context.WithTimeout(ctx, maxEventDelay)
	defer cancel()
	select {
	case t.eventTurns <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	_ = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		return t.binds.Load() <= fewBinds, nil
	})
	return func() { <-t.eventTurns }
}

// yieldingSink writes each new Event in its turn. The Event keeps the time at which it was recorded.
type yieldingSink struct {
	events.EventSink
	traffic *traffic
}

func (s yieldingSink) Create(ctx context.Context, event *eventsv1.Event) (*eventsv1.Event, error) {
	end := s.traffic.awaitEventTurn(ctx)
	defer end()
	return s.EventSink.Create(ctx, event)
}
