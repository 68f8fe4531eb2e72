package kubescheduler

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestHangingBindsDelayOtherWorkOnlySoLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writes := newTraffic()
		takes := func(what string, want time.Duration, work func()) {
			t.Helper()
			began := time.Now()
			work()
			if took := time.Since(began); took != want {
				t.Errorf("%s takes %v, want %v", what, took, want)
			}
		}
		writeEvent := func() { writes.awaitEventTurn(t.Context())() }
		takes("the loop with no bind in flight", 0, writes.pauseWhileBusy)
		takes("an Event with no bind in flight", 0, writeEvent)

		var ends []func()
		for range busyBinds {
			ends = append(ends, writes.beginBind())
		}
		takes("the loop behind hanging binds", maxPause, writes.pauseWhileBusy)
		takes("an Event behind hanging binds", maxEventDelay, writeEvent)

		time.AfterFunc(time.Millisecond, ends[0])
		takes("the loop until one bind ends", time.Millisecond, writes.pauseWhileBusy)
		for _, end := range ends[1:] {
			end()
		}
		takes("an Event after the binds", 0, writeEvent)
	})
}
