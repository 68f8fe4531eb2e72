package controller

import (
	"context"

	"k8s.io/client-go/util/workqueue"

	"github.com/keelson-io/keelson/modules/platform/panics"
	"github.com/keelson-io/keelson/modules/shuffle/lookup"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
)

// parallelPolls is how many pods of one service are polled at once. It keeps a pass short when many of them hang.
const parallelPolls = 128

// pollCoordinators asks every running coordinator what it knows, and works out each server's registration.
func (r *reconciler) pollCoordinators(ctx context.Context, o *observation) {
	o.Coordinators = observed.RunningCoordinators(o.coordinatorPods)
	workqueue.ParallelizeUntil(ctx, parallelPolls, len(o.Coordinators), func(i int) {
		c := &o.Coordinators[i]
		defer panics.Recover(ctx, func(err error) { c.PollErr = err })
		c.View, c.PollErr = r.uniffle.View(ctx, c.HTTPAddress())
	})
	for i := range o.Servers {
		s := &o.Servers[i]
		s.Registration = o.Coordinators.RegistrationOf(*s, o.Exclusions.UserIDs, r.clock.Now())
	}
}

// pollServers asks all servers, because a drain depends on the others too. It must follow pollCoordinators.
func (r *reconciler) pollServers(ctx context.Context, o *observation) {
	o.PollStart = r.clock.Now()
	workqueue.ParallelizeUntil(ctx, parallelPolls, len(o.Servers), func(i int) {
		s := &o.Servers[i]
		defer panics.Recover(ctx, func(err error) { s.PollErr = err })
		lookup.PollServer(ctx, r.uniffle, s)
	})
	o.PollEnd = r.clock.Now()
}
