package kubescheduler

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/scheduler/agenthealth"
	"github.com/keelson-io/keelson/modules/scheduler/gangs"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// Options is what an embedded kube-scheduler is made from.
type Options struct {
	Client    kubernetes.Interface
	Informers InformerSource
	Profiles  *Profiles
	Tracker   *numa.Tracker
	Gangs     *gangs.Registry
	// BeforeBind, if set, is called just before a pod's bind is sent.
	BeforeBind func(context.Context, *corev1.Pod)
	// WasBound, if set, asks the API server whether a bind that has returned an error was stored. It keeps asking until the context ends.
	WasBound func(ctx context.Context, pod *corev1.Pod, node string) bool
	// Stale returns an error while the informers are out of date. No pod is placed then.
	Stale func() error
}

// Scheduler is kube-scheduler with the NUMA plugin.
type Scheduler struct {
	scheduler   *scheduler.Scheduler
	informers   *sharedInformers
	broadcaster events.EventBroadcaster
}

// New builds a scheduler that follows the cluster until the context ends. It places nothing until Run.
func New(ctx context.Context, options Options) (*Scheduler, error) {
	cfg, err := internalize(options.Profiles.versioned)
	if err != nil {
		return nil, err
	}
	writes := newTraffic()
	sink := &events.EventSinkImpl{Interface: options.Client.EventsV1()}
	s := &Scheduler{
		informers:   newSharedInformers(options.Client, options.Informers, options.Gangs),
		broadcaster: events.NewBroadcaster(yieldingSink{EventSink: sink, traffic: writes}),
	}
	defer s.informers.release()
	context.AfterFunc(ctx, s.broadcaster.Shutdown)
	selected := newSelectedLabels()
	pods, err := options.Informers(&corev1.Pod{})
	if err != nil {
		return nil, err
	}
	if _, err := (informers.SplitReplacements{SharedIndexInformer: pods}).AddEventHandler(selected.handler()); err != nil {
		return nil, err
	}
	s.scheduler, err = scheduler.New(ctx, options.Client, s.informers, nil, profile.NewRecorderFactory(s.broadcaster),
		scheduler.WithComponentConfigVersion(cfg.APIVersion),
		scheduler.WithProfiles(cfg.Profiles...),
		scheduler.WithFrameworkOutOfTreeRegistry(ownPlugins(options, selected)),
	)
	if err != nil {
		return nil, err
	}
	if err := s.informers.check(); err != nil {
		return nil, err
	}

	s.scheduler.SchedulingQueue = gangAwareQueue{SchedulingQueue: s.scheduler.SchedulingQueue, registry: options.Gangs}
	cycles := &gangCycles{scheduler: s.scheduler, registry: options.Gangs, tracker: options.Tracker}
	refusal := &lastRefusal{}
	wrapProfiles(s.scheduler.Profiles, wrappedProfile{
		gangs: cycles, refusal: refusal, traffic: writes, beforeBind: options.BeforeBind, wasBound: options.WasBound,
	})
	pop := s.scheduler.NextEntity
	s.scheduler.NextEntity = cycles.next(ctx, func(log klog.Logger) (framework.QueuedEntityInfo, error) {
		writes.pauseWhileBusy()
		return pop(log)
	})
	conditions := newConditionWriter(ctx, options.Client, corelisters.NewPodLister(pods.GetIndexer()))
	s.scheduler.FailureHandler = cycles.onFailure(conditions.onFailure(s.scheduler.FailureHandler))
	s.scheduler.SchedulePod = chooser{Options: options, cycles: cycles, refusal: refusal, upstream: s.scheduler.SchedulePod}.chooseNode
	return s, nil
}

func ownPlugins(options Options, selected *selectedLabels) frameworkruntime.Registry {
	return frameworkruntime.Registry{
		numa.TopologyMatchName: func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) { //nolint:unparam // the registry's signature
			plugin := numa.New(options.Tracker, options.Profiles.Scoring[handle.ProfileName()], handle)
			return signingPlugin{TopologyMatch: plugin, selected: selected}, nil
		},
		agenthealth.Name: func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
			return agenthealth.Plugin{}, nil
		},
		batchSortName: func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { //nolint:unparam // the registry's signature
			return batchSort{gangs: options.Gangs}, nil
		},
	}
}

// WaitForSync returns once the scheduler has seen every object in the cache.
func (s *Scheduler) WaitForSync(ctx context.Context) error {
	if !s.informers.waitForSync(ctx) {
		return ctx.Err()
	}
	return s.scheduler.WaitForHandlersSync(ctx)
}

// Run places pods until the context ends. Only the leader may call it.
func (s *Scheduler) Run(ctx context.Context) error {
	if err := s.broadcaster.StartRecordingToSinkWithContext(ctx); err != nil {
		return err
	}
	s.scheduler.Run(ctx)
	return nil
}

// Activate has waiting pods tried now. For the member of a gang, that is the whole gang.
func (s *Scheduler) Activate(ctx context.Context, pods map[string]*corev1.Pod) {
	if len(pods) > 0 {
		s.scheduler.SchedulingQueue.Activate(klog.FromContext(ctx), pods)
	}
}
