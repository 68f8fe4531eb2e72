package scheduler

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/keelson-io/keelson/modules/platform"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// runner keeps a scheduler warm on every replica, and runs its loop on the leader.
type runner struct {
	mgr      manager.Manager
	profiles *profiles
	feed     *feed
	ready    platform.Gate
}

func register(mgr manager.Manager, p *profiles, f *feed) error {
	r := &runner{mgr: mgr, profiles: p, feed: f}
	return errors.Join(mgr.AddReadyzCheck("scheduler", r.ready.Check), mgr.Add(platform.EveryReplica(func(ctx context.Context) error {
		if err := r.run(klog.NewContext(ctx, mgr.GetLogger().WithName("scheduler"))); err != nil && ctx.Err() == nil {
			return fmt.Errorf("scheduler: %w", err)
		}
		return nil
	})))
}

func (r *runner) run(ctx context.Context) error {
	restConfig := rest.CopyConfig(r.mgr.GetConfig())
	restConfig.ContentType = runtime.ContentTypeProtobuf
	kube, err := kubernetes.NewForConfigAndClient(restConfig, r.mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	if err := followServerVersion(ctx, kube); err != nil {
		return err
	}
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: kube.EventsV1()})
	defer broadcaster.Shutdown()
	informers := newSharedInformers(ctx, r.mgr, kube)
	sched, err := r.build(ctx, kube, informers, broadcaster)
	if err != nil {
		return err
	}
	if err := r.feed.start(ctx); err != nil {
		return err
	}
	if !informers.waitForSync(ctx) {
		return ctx.Err()
	}
	if err := sched.WaitForHandlersSync(ctx); err != nil {
		return err
	}
	r.ready.Open()
	go debug.FreeOSMemory()

	select {
	case <-ctx.Done():
		return nil
	case <-r.mgr.Elected():
	}
	if err := errors.Join(r.feed.catchUp(ctx), broadcaster.StartRecordingToSinkWithContext(ctx)); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Scheduling")
	sched.Run(ctx)
	return nil
}

func (r *runner) build(ctx context.Context, kube kubernetes.Interface, informers *sharedInformers, broadcaster events.EventBroadcaster) (*scheduler.Scheduler, error) {
	cfg, err := internalize(r.profiles.versioned)
	if err != nil {
		return nil, err
	}
	sched, err := scheduler.New(ctx, kube, informers, nil, profile.NewRecorderFactory(broadcaster),
		scheduler.WithComponentConfigVersion(cfg.APIVersion),
		scheduler.WithProfiles(cfg.Profiles...),
		scheduler.WithFrameworkOutOfTreeRegistry(frameworkruntime.Registry{
			numa.TopologyMatchName: func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) { //nolint:unparam // the registry's signature
				return numa.New(r.feed.tracker, r.profiles.scoring[handle.ProfileName()], handle), nil
			},
			batchSortName: func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return batchSort{}, nil },
		}),
	)
	if err = errors.Join(err, informers.err); err != nil {
		return nil, err
	}
	// A pod whose cycle ended in a panic would otherwise stay in flight for ever.
	choose := sched.SchedulePod
	sched.SchedulePod = func(ctx context.Context, plugins framework.Framework, cycle fwk.CycleState, pod *framework.QueuedPodInfo) (_ scheduler.ScheduleResult, err error) {
		defer platform.Survive(ctx, func(cause error) { err = cause })
		return choose(ctx, direct{plugins}, cycle, pod)
	}
	return sched, nil
}

// direct spares a node with no nominated pods the logger and the context that kube-scheduler would derive for it.
type direct struct{ framework.Framework }

func (d direct) RunFilterPluginsWithNominatedPods(ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, info fwk.NodeInfo) *fwk.Status {
	if len(d.NominatedPodsForNode(info.Node().Name)) == 0 {
		return d.RunFilterPlugins(ctx, cycle, pod, info)
	}
	return d.Framework.RunFilterPluginsWithNominatedPods(ctx, cycle, pod, info)
}
