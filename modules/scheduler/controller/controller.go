// Package controller runs the embedded kube-scheduler, and keeps the NUMA tracker up to date with the cluster.
package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/fx"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/leader"
	"github.com/keelson-io/keelson/modules/platform/tasks"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/scaleup"
)

// startRetry is how soon to try again to build the scheduler.
const startRetry = 2 * time.Second

// Module wires the scheduler.
func Module() fx.Option {
	return fx.Options(
		fx.Provide(fx.Private, kubescheduler.NewProfiles, newEventHandlers, newGangKeeper, scaleup.NewRequester),
		fx.Invoke(kubescheduler.KeepOwnFeatures, register),
	)
}

// runner keeps a scheduler warm on every replica, and runs its loop on the leader.
type runner struct {
	fx.In

	Client   clients.Fenced
	View     *informers.View
	Profiles *kubescheduler.Profiles
	Handlers *eventHandlers
	Gangs    *gangKeeper
	ScaleUp  *scaleup.Requester
	Health   *health.Module
	Elected  leader.Elected
	Log      logr.Logger
}

func register(r runner, background tasks.Runner) error {
	started := r.Health.BeginStarting()
	return background.OnEveryReplica(func(ctx context.Context) error {
		err := r.run(klog.NewContext(ctx, r.Log.WithName("scheduler")), started)
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("scheduler: %w", err)
		}
		return nil
	})
}

func (r runner) run(ctx context.Context, started func()) error {
	scheduler, err := r.build(ctx)
	if err != nil {
		return err
	}
	if err := r.Handlers.start(ctx); err != nil {
		return err
	}
	if err := r.Gangs.start(ctx); err != nil {
		return err
	}
	if err := scheduler.WaitForSync(ctx); err != nil {
		return err
	}
	started()

	select {
	case <-ctx.Done():
		return nil
	case <-r.Elected:
	}
	if err := r.Handlers.catchUp(ctx); err != nil {
		return err
	}
	r.Gangs.lead(ctx, scheduler)
	go r.ScaleUp.Run(ctx, r.Handlers.tracker)
	klog.FromContext(ctx).Info("Scheduling")
	return scheduler.Run(ctx)
}

// build waits, with the module degraded, for as long as the cluster is too old or lacks an API that kube-scheduler reads.
func (r runner) build(ctx context.Context) (*kubescheduler.Scheduler, error) {
	err := wait.PollUntilContextCancel(ctx, startRetry, true, func(ctx context.Context) (bool, error) {
		problem := kubescheduler.FollowServerVersion(ctx, r.Client.Discovery())
		r.Health.SetProblem("version", problem)
		return problem == nil, nil
	})
	if err != nil {
		return nil, err
	}
	return kubescheduler.New(ctx, kubescheduler.Options{
		Client:     r.Client,
		Informers:  func(kind client.Object) (toolscache.SharedIndexInformer, error) { return r.awaitInformer(ctx, kind) },
		Profiles:   r.Profiles,
		Tracker:    r.Handlers.tracker,
		Gangs:      r.Gangs.registry,
		BeforeBind: r.ScaleUp.BeforeBind,
		WasBound:   r.Handlers.wasBound,
		Stale:      r.View.Stale,
	})
}

// awaitInformer waits until the cluster serves the kind. Meanwhile the view says so in the module's health.
func (r runner) awaitInformer(ctx context.Context, kind client.Object) (informer toolscache.SharedIndexInformer, _ error) {
	err := wait.PollUntilContextCancel(ctx, startRetry, true, func(ctx context.Context) (bool, error) {
		var notServed error
		informer, notServed = r.View.Informer(ctx, kind)
		return notServed == nil, nil
	})
	return informer, err
}
