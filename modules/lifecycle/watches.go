package lifecycle

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/controllers"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

// register wakes the controller on what can change a verdict, and on nothing else.
func (c *healthController) register(factory controllers.Factory, view *informers.View) error {
	var pass reconcile.Request
	wake := func(wanted func(client.Object) bool) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
			if !wanted(obj) {
				return nil
			}
			return []reconcile.Request{pass}
		})
	}
	always := wake(func(client.Object) bool { return true })
	// With no agent it still runs, to lift what an earlier configuration placed.
	b := factory.New("lifecycle", 1).
		Watches(&corev1.Node{}, always, builder.WithPredicates(predicate.Funcs{UpdateFunc: c.nodeChanged})).
		WatchesRawSource(source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			go c.probes.run(ctx, func() { queue.Add(pass) })
			return c.tainter.cnrs.Subscribe(toolscache.ResourceEventHandlerFuncs{
				AddFunc: func(any) { queue.Add(pass) },
				UpdateFunc: func(old, current any) {
					if old.(*nodes.CustomNodeResource).Generation != current.(*nodes.CustomNodeResource).Generation {
						queue.Add(pass)
					}
				},
			})
		}))
	if len(c.agents) > 0 {
		b.Watches(&appsv1.DaemonSet{}, always, builder.WithPredicates(predicate.GenerationChangedPredicate{}))
		b.Watches(&corev1.Pod{}, wake(func(pod client.Object) bool {
			return slices.ContainsFunc(c.agents, func(a *agent) bool { return a.is(pod.(*corev1.Pod)) })
		}))
		view.Watch(&appsv1.DaemonSet{})
	}
	return b.Complete(c)
}

func (c *healthController) nodeChanged(e event.UpdateEvent) bool {
	old, current := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
	return identityChanged(e) || old.Annotations[HealthAnnotation] != current.Annotations[HealthAnnotation] ||
		!equality.Semantic.DeepEqual(old.Spec.Taints, current.Spec.Taints) ||
		slices.ContainsFunc(c.agents, func(a *agent) bool { return a.failsCondition(old) != a.failsCondition(current) })
}

func identityChanged(e event.UpdateEvent) bool {
	old, current := e.ObjectOld, e.ObjectNew
	return old.GetUID() != current.GetUID() || !maps.Equal(old.GetLabels(), current.GetLabels()) || !old.GetDeletionTimestamp().Equal(current.GetDeletionTimestamp())
}
