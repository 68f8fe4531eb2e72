package kubescheduler

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"github.com/keelson-io/keelson/modules/scheduler/agenthealth"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// Options is what an embedded kube-scheduler is made from.
type Options struct {
	Client    kubernetes.Interface
	Informers InformerSource
	Profiles  *Profiles
	Tracker   *numa.Tracker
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
	s := &Scheduler{
		informers:   newSharedInformers(options.Client, options.Informers),
		broadcaster: events.NewBroadcaster(&events.EventSinkImpl{Interface: options.Client.EventsV1()}),
	}
	context.AfterFunc(ctx, s.broadcaster.Shutdown)
	s.scheduler, err = scheduler.New(ctx, options.Client, s.informers, nil, profile.NewRecorderFactory(s.broadcaster),
		scheduler.WithComponentConfigVersion(cfg.APIVersion),
		scheduler.WithProfiles(cfg.Profiles...),
		scheduler.WithFrameworkOutOfTreeRegistry(ownPlugins(options)),
	)
	if err != nil {
		return nil, err
	}
	if err := s.informers.check(); err != nil {
		return nil, err
	}

	chooseNode := s.scheduler.SchedulePod
	s.scheduler.SchedulePod = func(ctx context.Context, plugins framework.Framework, cycle fwk.CycleState, pod *framework.QueuedPodInfo) (scheduler.ScheduleResult, error) {
		// After an error, kube-scheduler tries the pod again with a back-off.
		if err := options.Stale(); err != nil {
			return scheduler.ScheduleResult{}, fmt.Errorf("the scheduler is degraded: %w", err)
		}
		var result scheduler.ScheduleResult
		err := options.Tracker.AvoidHeldBind(cycle, func() (node string, err error) {
			result, err = chooseNode(ctx, skipNominatedPods{Framework: plugins}, cycle, pod)
			return result.SuggestedHost, err
		})
		return result, err
	}
	return s, nil
}

func ownPlugins(options Options) frameworkruntime.Registry {
	return frameworkruntime.Registry{
		numa.TopologyMatchName: func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) { //nolint:unparam // the registry's signature
			return numa.New(options.Tracker, options.Profiles.Scoring[handle.ProfileName()], handle), nil
		},
		agenthealth.Name: func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
			return agenthealth.Plugin{}, nil
		},
		batchSortName: func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return batchSort{}, nil },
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

// skipNominatedPods filters a node that has no nominated pods directly. kube-scheduler would first derive a logger and a context for each node.
type skipNominatedPods struct{ framework.Framework }

func (s skipNominatedPods) RunFilterPluginsWithNominatedPods(ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, info fwk.NodeInfo) *fwk.Status {
	if len(s.NominatedPodsForNode(info.Node().Name)) == 0 {
		return s.RunFilterPlugins(ctx, cycle, pod, info)
	}
	return s.Framework.RunFilterPluginsWithNominatedPods(ctx, cycle, pod, info)
}
