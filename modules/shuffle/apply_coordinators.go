package shuffle

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
)

func (r *reconciler) applyCoordinators(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation, draining bool) error {
	account, _, services, _ := coordinator.GenerateCoordinators(rss)
	if err := r.applyAll(ctx, rss, account, o.want.coordinatorConfig); err != nil {
		return err
	}
	var err error
	for _, service := range services {
		err = errors.Join(err, r.children.Apply(ctx, rss, service))
	}
	for i, deployment := range planCoordinators(o, draining) {
		err = errors.Join(err, children.Replace(ctx, r.children, rss, o.deployments[i], deployment))
	}
	return errors.Join(err, r.pruneCoordinators(ctx, rss, o))
}

// applyCoordinatorBudget lets one coordinator be evicted at a time. A new one is Ready before any
// server has registered with it, so the budget stays closed until they have.
func (r *reconciler) applyCoordinatorBudget(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation) error {
	evictions := int32(1)
	for i := range o.deployments {
		if len(o.deployments) > 1 && o.coordinators.neededAlone(coordinator.GenerateNameByIndex(rss, i), o.members) {
			evictions = 0
		}
	}
	ours := coordinator.GeneratePDB(rss, evictions)
	// A budget that is no longer kept up to date could stay closed.
	if o.teardown || !ptr.Deref(rss.Spec.Coordinator.Sync, true) {
		return r.children.Remove(ctx, rss, ours)
	}

	// Kubernetes refuses to evict a pod that two budgets select, so ours gives way to the user's own.
	var budgets policyv1.PodDisruptionBudgetList
	if err := r.client.List(ctx, &budgets, client.InNamespace(rss.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range budgets.Items {
		budget := &budgets.Items[i]
		if metav1.IsControlledBy(budget, rss) || !selectsAny(budget, o.deployments) {
			continue
		}
		return r.children.Remove(ctx, rss, ours)
	}
	return r.children.Apply(ctx, rss, ours)
}

func selectsAny(budget *policyv1.PodDisruptionBudget, deployments []*appsv1.Deployment) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && slices.ContainsFunc(deployments, func(d *appsv1.Deployment) bool {
		return d != nil && selector.Matches(labels.Set(d.Spec.Template.Labels))
	})
}

// pruneCoordinators waits for the first coordinator, which is in every server's quorum.
func (r *reconciler) pruneCoordinators(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation) (err error) {
	count := rss.Spec.Coordinator.Deployments()
	for i := range count {
		if len(rss.Spec.Coordinator.RPCNodePort) == 0 {
			err = errors.Join(err, r.children.Remove(ctx, rss, coordinator.GenerateSvc(rss, i)))
		}
	}
	serversRun := slices.ContainsFunc(o.members, func(m member) bool { return m.stopped() == "" })
	if count < 1 || (serversRun && !settled(o.deployments[0])) {
		return err
	}
	remaining := o.coordinators
	for _, deployment := range o.surplus {
		if remaining.neededAlone(deployment.Name, o.members) {
			continue
		}
		remaining = remaining.without(deployment.Name)
		index, _ := coordinator.IndexOf(rss, deployment.Name)
		// The Deployment goes last, as it is how the Services are found.
		for _, surplus := range []client.Object{coordinator.GenerateSvc(rss, index), coordinator.GenerateHeadlessSvc(rss, index), deployment} {
			if removeErr := r.children.Remove(ctx, rss, surplus); removeErr != nil {
				return errors.Join(err, removeErr)
			}
		}
	}
	return err
}

// removeAdopted stops the coordinators that would never confirm a teardown's exclusions.
func (r *reconciler) removeAdopted(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation) (err error) {
	for _, d := range slices.Concat(o.deployments, o.surplus) {
		if adopted(d) {
			err = errors.Join(err, r.children.Remove(ctx, rss, d.DeepCopy()))
		}
	}
	return err
}

// adoptFrozen marks the coordinators that were taken over with sync off, so that they roll once it is on.
func (r *reconciler) adoptFrozen(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation) (err error) {
	for _, d := range o.deployments {
		if d != nil && d.Annotations[appliedAnnotation] == "" {
			marked := d.DeepCopy()
			applied{Template: unknownTemplate, Adopted: true}.store(marked)
			err = errors.Join(err, children.Replace(ctx, r.children, rss, d, marked))
		}
	}
	return err
}
