package platform

import (
	"context"
	"errors"
	"net/http"
	"runtime/debug"
	"sync/atomic"
)

// EveryReplica is a manager runnable that does not wait for the lease.
type EveryReplica func(context.Context) error

// Start implements manager.Runnable.
func (run EveryReplica) Start(ctx context.Context) error { return run(ctx) }

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (EveryReplica) NeedLeaderElection() bool { return false }

// Gate is a readiness check that fails until it is opened.
type Gate struct{ open atomic.Bool }

// Open makes the check pass.
func (g *Gate) Open() { g.open.Store(true) }

// Check is a healthz.Checker.
func (g *Gate) Check(*http.Request) error {
	if !g.open.Load() {
		return errors.New("starting or stopping")
	}
	return nil
}

func (g *Gate) holdOpen(ctx context.Context) error {
	g.Open()
	// The runtime would keep start-up's garbage for minutes.
	debug.FreeOSMemory()
	<-ctx.Done()
	g.open.Store(false)
	return nil
}
