package controller

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/controllers"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// register starts a pass on each change that can alter a decision, and on no other.
// Every pass covers the whole cluster, so all requests are the same empty one.
func register(r *reconciler, factory controllers.Factory) error {
	startPass := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	// The controller runs even with no agent, to remove the taints of an earlier configuration.
	b := factory.New("lifecycle", 1).
		Watches(&corev1.Node{}, startPass, builder.WithPredicates(predicate.Funcs{UpdateFunc: r.nodeUpdateMatters})).
		WatchesRawSource(source.Func(r.watchCNRs)).
		WatchesRawSource(source.Func(r.startProbes))
	if len(r.agents) == 0 {
		return b.Complete(r)
	}

	r.informers.Watch(&appsv1.DaemonSet{})
	if err := r.informers.IndexField(context.Background(), &corev1.Pod{}, nodeNameField, nodeNameOf); err != nil {
		return err
	}
	return b.
		Watches(&appsv1.DaemonSet{}, startPass, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.Pod{}, startPass, builder.WithPredicates(predicate.Funcs{
			CreateFunc: func(e event.CreateEvent) bool {
				return r.isAgent(e.Object) || r.mayNeedEviction(e.Object) || r.isDaemonOnUnhealthyNode(e.Object)
			},
			UpdateFunc: r.podUpdateMatters,
			DeleteFunc: func(e event.DeleteEvent) bool { return r.isAgent(e.Object) || r.isDaemonOnUnhealthyNode(e.Object) },
		})).
		Complete(r)
}

// startProbes is a source so that it runs when the controller does, which is only on the leader.
func (r *reconciler) startProbes(ctx context.Context, q queue) error {
	go r.probes.run(ctx, func() { q.Add(reconcile.Request{}) })
	return nil
}

// watchCNRs ignores changes of status, which Katalyst's agents write all the time.
func (r *reconciler) watchCNRs(_ context.Context, q queue) error {
	return r.tainter.cnrs.Subscribe(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { q.Add(reconcile.Request{}) },
		UpdateFunc: func(oldObj, newObj any) {
			before, after := oldObj.(client.Object), newObj.(client.Object)
			if before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration() {
				q.Add(reconcile.Request{})
			}
		},
	})
}

// nodeUpdateMatters ignores heartbeats, and the other changes of status that no agent asks about.
func (r *reconciler) nodeUpdateMatters(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
	conditionChanged := slices.ContainsFunc(r.agents, func(agent *health.Agent) bool {
		_, wasBad := agent.BadCondition(before)
		_, isBad := agent.BadCondition(after)
		return wasBad != isBad || agent.MissingDevices(before) != agent.MissingDevices(after)
	})
	return conditionChanged ||
		!slices.Equal(ourConditions(before), ourConditions(after)) ||
		nodes.IdentityChanged(before, after) ||
		before.Annotations[health.Annotation] != after.Annotations[health.Annotation] ||
		!equality.Semantic.DeepEqual(before.Spec.Taints, after.Spec.Taints)
}

func (r *reconciler) podUpdateMatters(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*corev1.Pod), e.ObjectNew.(*corev1.Pod)
	if r.isAgent(before) || r.isAgent(after) {
		return true
	}
	if before.Spec.NodeName != after.Spec.NodeName && r.isDaemonOnUnhealthyNode(after) {
		return true
	}
	// A change of status cannot make a pod one that has to be evicted.
	return r.mayNeedEviction(after) && (before.UID != after.UID ||
		before.Spec.NodeName != after.Spec.NodeName ||
		!maps.Equal(before.Labels, after.Labels) ||
		!maps.Equal(before.Annotations, after.Annotations) ||
		!health.Evictable(r.agents, before))
}

func (r *reconciler) isAgent(pod client.Object) bool {
	return slices.ContainsFunc(r.agents, func(agent *health.Agent) bool { return agent.MatchesPod(pod.(*corev1.Pod)) })
}

// isDaemonOnUnhealthyNode is true for a pod whose coming or going can lift or restore our taint.
func (r *reconciler) isDaemonOnUnhealthyNode(obj client.Object) bool {
	if owner := metav1.GetControllerOfNoCopy(obj); owner == nil || owner.Kind != "DaemonSet" {
		return false
	}
	node := &corev1.Node{}
	err := r.informers.Get(context.Background(), client.ObjectKey{Name: obj.(*corev1.Pod).Spec.NodeName}, node, client.UnsafeDisableDeepCopy)
	return err == nil && nodes.HasUnhealthyAgent(node)
}

func (r *reconciler) mayNeedEviction(obj client.Object) bool {
	pod := obj.(*corev1.Pod)
	return r.evictor.isDue(pod.Spec.NodeName) && health.Evictable(r.agents, pod)
}
