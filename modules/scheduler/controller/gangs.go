package controller

import (
	"context"
	"time"

	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pluginsv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/scheduler/gangs"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
)

const (
	gangWakeInterval  = 250 * time.Millisecond
	gangCheckInterval = 2 * time.Second
)

// gangKeeper gives the gang registry its PodGroups, and does what the registry finds due.
type gangKeeper struct {
	registry        *gangs.Registry
	native, plugins *crd.Kind
	client          clients.Cached
	events          events.EventRecorder
	actions         actionlog.Log
}

type gangKeeperParams struct {
	fx.In

	Profiles *kubescheduler.Profiles
	CRDs     *crd.Watcher
	Client   clients.Cached
	Events   events.EventRecorder
	Actions  actionlog.Log
	Clock    clock.WithTicker
}

func newGangKeeper(p gangKeeperParams) (*gangKeeper, error) {
	native, err := p.CRDs.BuiltInKind(gangs.NativeGroups(), &schedulingv1beta1.PodGroup{})
	if err != nil {
		return nil, err
	}
	plugins, err := p.CRDs.Kind(gangs.PluginsGroups(), &pluginsv1alpha1.PodGroup{})
	if err != nil {
		return nil, err
	}
	return &gangKeeper{
		registry: gangs.NewRegistry(p.Profiles.Has, p.Clock),
		native:   native,
		plugins:  plugins,
		client:   p.Client,
		events:   p.Events,
		actions:  p.Actions,
	}, nil
}

// start returns once the registry knows the PodGroups. The scheduler must have been built.
func (k *gangKeeper) start(ctx context.Context) error {
	if err := k.native.Subscribe(informers.Handler(k.registry.SetNative, k.registry.RemoveNative)); err != nil {
		return err
	}
	if err := k.plugins.Subscribe(informers.Handler(k.registry.SetPlugins, k.registry.RemovePlugins)); err != nil {
		return err
	}
	toolscache.WaitForCacheSync(ctx.Done(), k.native.Synced, k.plugins.Synced)
	return ctx.Err()
}

// lead starts the work that only the leader does.
func (k *gangKeeper) lead(ctx context.Context, scheduler *kubescheduler.Scheduler) {
	go wait.UntilWithContext(ctx, func(ctx context.Context) { scheduler.Activate(ctx, k.registry.Due()) }, gangWakeInterval)
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		k.tellUntried()
		k.releaseStranded(ctx)
	}, gangCheckInterval)
}

// tellUntried writes no condition, because an unschedulable pod would make an autoscaler add a node.
func (k *gangKeeper) tellUntried() {
	for _, notice := range k.registry.Untried() {
		// Events with the same action are merged into the first.
		action := "AwaitGroup"
		if notice.HasGroup {
			action = "AwaitMembers"
		}
		for _, member := range notice.Members {
			k.events.Eventf(member, nil, corev1.EventTypeWarning, gangs.WaitingReason, action, "%s", notice.Reason)
		}
	}
}

// releaseStranded deletes the members that hold nodes for a gang which cannot finish its start, so that their
// controller makes new ones and the gang starts over. A pod that nothing would replace is left to its user.
func (k *gangKeeper) releaseStranded(ctx context.Context) {
	for _, notice := range k.registry.Stranded() {
		for _, member := range notice.Members {
			if metav1.GetControllerOfNoCopy(member) == nil {
				k.events.Eventf(member, nil, corev1.EventTypeWarning, "GangStranded", "Schedule", "%s", notice.Reason)
				continue
			}
			err := k.client.Delete(ctx, member.DeepCopy(), client.Preconditions{UID: &member.UID})
			if client.IgnoreNotFound(err) != nil {
				klog.FromContext(ctx).Error(err, "Cannot delete the member of a stranded gang; trying again", "pod", klog.KObj(member))
				continue
			}
			k.actions.Record(member, "Delete", notice.Reason)
			k.events.Eventf(member, nil, corev1.EventTypeWarning, "GangStranded", "Delete", "Deleted, as %s", notice.Reason)
		}
	}
}
