package controller

import (
	"context"
	"errors"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/shuffle/karpenter"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// Karpenter replaces a drifted node only once no budget guards any pod on it. So a server on such a node drains as if
// the node were cordoned, and Karpenter does the rest. That is not enough for a node with several servers: minAvailable
// may never let them all be released at once, and two services can each wait for the other. There keelson moves each
// released server itself.

// driftSource starts passes when a node's drift begins or ends. It also keeps the controller from starting before it is known which have drifted.
type driftSource struct {
	*reconciler
	requestsFor handler.MapFunc
}

func (s driftSource) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	if s.nodeClaims == nil {
		return nil
	}
	// Each source has a set of its own by which to tell changes. The reconciler's is updated first, for the pass to read.
	var seen karpenter.Drift
	onChange := func(update func(*karpenter.Drift, *karpenter.NodeClaim) bool) func(*karpenter.NodeClaim) {
		return func(claim *karpenter.NodeClaim) {
			if !update(&seen, claim) {
				return
			}
			update(&s.drift, claim)
			for _, request := range s.requestsFor(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: claim.Status.NodeName}}) {
				queue.Add(request)
			}
		}
	}
	return s.nodeClaims.Subscribe(informers.Handler(onChange((*karpenter.Drift).Set), onChange((*karpenter.Drift).Remove)))
}

func (s driftSource) WaitForSync(ctx context.Context) error {
	if s.nodeClaims != nil {
		toolscache.WaitForCacheSync(ctx.Done(), s.nodeClaims.Synced)
	}
	return nil
}

var _ source.SyncingSource = driftSource{}

// moveServersOffSharedNodes deletes each released server that shares its drifted node with one that is not released.
func (r *reconciler) moveServersOffSharedNodes(ctx context.Context, o *observation, p *plan) (errs error) {
	for _, s := range o.Servers {
		if o.Teardown || !p.decided.Released(s) || s.DeletionTimestamp != nil || !r.drift.Has(s.Spec.NodeName) {
			continue
		}
		errs = errors.Join(errs, client.IgnoreNotFound(r.moveIfNodeIsShared(ctx, s)))
	}
	return errs
}

func (r *reconciler) moveIfNodeIsShared(ctx context.Context, s observed.Server) error {
	var neighbours corev1.PodList
	err := r.client.List(ctx, &neighbours, client.MatchingFields{nodeIndex: s.Spec.NodeName}, client.MatchingLabels{server.Label: "true"})
	if err != nil {
		return err
	}
	shared := slices.ContainsFunc(neighbours.Items, func(other corev1.Pod) bool {
		return other.UID != s.UID && other.Labels[server.ReleasedLabel] == ""
	})
	const comparisonOperators = false
	wouldReturn := schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), s.Spec.Tolerations, new(karpenter.Taint()), comparisonOperators)
	if !shared || wouldReturn {
		return nil
	}
	node := &corev1.Node{}
	if err := r.client.Get(ctx, client.ObjectKey{Name: s.Spec.NodeName}, node); err != nil {
		return err
	}
	if !karpenter.HasTaint(node) {
		tainted := node.DeepCopy()
		tainted.Spec.Taints = append(tainted.Spec.Taints, karpenter.Taint())
		if err := r.client.Patch(ctx, tainted, clients.MergeFromWithOptimisticLock(node)); err != nil {
			return err
		}
		r.actions.Record(tainted, "Taint", "it has drifted, and its shuffle servers must move one by one")
		// The pod goes in the next pass, by when the scheduler has heard of the taint.
		return nil
	}
	if err := r.client.Delete(ctx, s.Pod, client.Preconditions{UID: &s.UID, ResourceVersion: &s.ResourceVersion}); err != nil {
		return err
	}
	r.actions.Record(s.Pod, "Delete", "it is released, and another server keeps Karpenter from replacing its drifted node")
	return nil
}
