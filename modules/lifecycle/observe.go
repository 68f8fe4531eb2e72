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
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/keelson-io/keelson/modules/nodes"
)

// register wakes the controller on what can change a verdict, and on nothing else.
func (c *healthController) register(mgr manager.Manager) error {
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
	b := builder.ControllerManagedBy(mgr).Named("lifecycle").
		Watches(&corev1.Node{}, always, builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			return c.cnrs.Subscribe(toolscache.ResourceEventHandlerFuncs{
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
	}
	return b.Complete(c)
}

func nodeChanged(e event.UpdateEvent) bool {
	old, current := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
	return old.UID != current.UID || !maps.Equal(old.Labels, current.Labels) ||
		old.Annotations[HealthAnnotation] != current.Annotations[HealthAnnotation] ||
		!old.DeletionTimestamp.Equal(current.DeletionTimestamp) || !equality.Semantic.DeepEqual(old.Spec, current.Spec)
}

// observe shares the cache's objects, so nothing may write to them.
func (c *healthController) observe(ctx context.Context) ([]observation, error) {
	var all corev1.NodeList
	if err := c.client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	observed := make([]observation, len(all.Items))
	for i := range all.Items {
		observed[i] = observation{node: &all.Items[i], ready: map[*agent]bool{}}
	}
	for _, a := range c.agents {
		ready, sets, err := c.observeAgent(ctx, a)
		if err != nil {
			return nil, err
		}
		for _, o := range observed {
			if isReady, hasPod := ready[o.node.Name]; a.belongsOn(o.node, sets, hasPod) {
				o.ready[a] = isReady
			}
		}
	}
	return observed, nil
}

func (c *healthController) observeAgent(ctx context.Context, a *agent) (ready map[string]bool, sets []*appsv1.DaemonSet, _ error) {
	var pods corev1.PodList
	if err := c.client.List(ctx, &pods, client.InNamespace(a.Namespace), client.MatchingLabelsSelector{Selector: a.pods}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, err
	}
	ready = map[string]bool{}
	for i := range pods.Items {
		pod := &pods.Items[i]
		ready[pod.Spec.NodeName] = ready[pod.Spec.NodeName] || a.isReady(pod)
	}
	var list appsv1.DaemonSetList
	if err := c.client.List(ctx, &list, client.InNamespace(a.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, err
	}
	for i := range list.Items {
		if a.deployedBy(&list.Items[i]) {
			sets = append(sets, &list.Items[i])
		}
	}
	return ready, sets, nil
}
