package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/controllers"
	"github.com/keelson-io/keelson/modules/shuffle/karpenter"
)

// registerUntainter lifts the taint from a node that is no longer drifted, as when a change to its NodePool is rolled back.
func registerUntainter(r *reconciler, factory controllers.Factory) error {
	itself := func(_ context.Context, node client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKeyFromObject(node)}}
	}
	tainted := predicate.NewPredicateFuncs(func(node client.Object) bool { return karpenter.HasTaint(node.(*corev1.Node)) })
	return factory.New("shuffle-drift", 1).
		For(&corev1.Node{}, builder.WithPredicates(tainted)).
		WatchesRawSource(driftSource{reconciler: r, requestsFor: itself}).
		Complete(reconcile.AsReconciler(r.client, untainter{reconciler: r}))
}

type untainter struct{ *reconciler }

func (u untainter) Reconcile(ctx context.Context, node *corev1.Node) (reconcile.Result, error) {
	untainted := node.DeepCopy()
	if u.drift.Has(node.Name) || !karpenter.RemoveTaint(untainted) {
		return reconcile.Result{}, nil
	}
	err := u.client.Patch(ctx, untainted, clients.MergeFromWithOptimisticLock(node))
	switch {
	case err == nil:
		u.actions.Record(untainted, "Untaint", "it is no longer drifted")
	case isStaleWrite(err):
		// The newer Node is on its way, and starts another pass.
		err = nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}
