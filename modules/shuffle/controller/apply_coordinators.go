package controller

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/rollout"
)

func (r *reconciler) applyCoordinators(ctx context.Context, o *observation, p *plan) error {
	account, _, services, _ := coordinator.GenerateCoordinators(o.rss)
	if err := r.applyAll(ctx, o.rss, account, o.want.CoordinatorConfig); err != nil {
		return err
	}
	var errs []error
	for _, service := range services {
		errs = append(errs, r.children.Apply(ctx, o.rss, service))
	}
	planned := rollout.PlanCoordinators(rollout.CoordinatorInput{
		Live:     o.deployments,
		Want:     o.want,
		Running:  o.Coordinators,
		Servers:  o.Servers,
		Draining: len(p.drains.Admitted()) > 0,
	})
	for i, want := range planned {
		errs = append(errs, r.writeDeployment(ctx, o, o.deployments[i], want))
	}
	errs = append(errs, r.removeNodePortServices(ctx, o))
	errs = append(errs, r.removeSurplusCoordinators(ctx, o))
	return errors.Join(errs...)
}

func (r *reconciler) writeDeployment(ctx context.Context, o *observation, live, want *appsv1.Deployment) error {
	if err := children.Replace(ctx, r.workloads, o.rss, live, want); err != nil {
		return err
	}
	r.logDeploymentWrite(live, want)
	return nil
}

// applyCoordinatorBudget lets one coordinator be evicted at a time. A new coordinator is Ready before any server has
// registered with it, so the budget allows no eviction until they have.
func (r *reconciler) applyCoordinatorBudget(ctx context.Context, o *observation) error {
	evictions := int32(1)
	for i := range o.deployments {
		name := coordinator.GenerateNameByIndex(o.rss, i)
		if len(o.deployments) > 1 && o.Coordinators.Indispensable(name, o.Servers) {
			evictions = 0
		}
	}
	ours := coordinator.GeneratePDB(o.rss, evictions)
	// A budget that is no longer kept up to date could block evictions for good.
	if o.Teardown || o.undecodable || !coordinatorsSynced(o.rss) {
		return r.children.Remove(ctx, o.rss, ours)
	}

	// Kubernetes refuses to evict a pod that two budgets select, so ours gives way to the user's own.
	// The list is live, because the cache may hold only keelson's budgets.
	var budgets policyv1.PodDisruptionBudgetList
	if err := r.live.List(ctx, &budgets, client.InNamespace(o.rss.Namespace)); err != nil {
		return err
	}
	for i := range budgets.Items {
		budget := &budgets.Items[i]
		if !metav1.IsControlledBy(budget, o.rss) && selectsAny(budget, o.deployments) {
			return r.children.Remove(ctx, o.rss, ours)
		}
	}
	return r.children.Apply(ctx, o.rss, ours)
}

func selectsAny(budget *policyv1.PodDisruptionBudget, deployments []*appsv1.Deployment) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && slices.ContainsFunc(deployments, func(d *appsv1.Deployment) bool {
		return d != nil && selector.Matches(labels.Set(d.Spec.Template.Labels))
	})
}

// removeNodePortServices does nothing while the spec asks for node ports.
func (r *reconciler) removeNodePortServices(ctx context.Context, o *observation) error {
	if len(o.rss.Spec.Coordinator.RPCNodePort) > 0 {
		return nil
	}
	var errs []error
	for i := range o.deployments {
		errs = append(errs, r.children.Remove(ctx, o.rss, coordinator.GenerateSvc(o.rss, i)))
	}
	return errors.Join(errs...)
}

// removeSurplusCoordinators waits for the first coordinator to be available, because every server registers with it.
func (r *reconciler) removeSurplusCoordinators(ctx context.Context, o *observation) error {
	serversRun := slices.ContainsFunc(o.Servers, func(s observed.Server) bool { return !s.NothingToProtect() })
	if len(o.deployments) == 0 || (serversRun && !rollout.RolledOut(o.deployments[0])) {
		return nil
	}
	remaining := o.Coordinators
	for _, deployment := range o.surplusDeployments {
		if remaining.Indispensable(deployment.Name, o.Servers) {
			continue
		}
		remaining = remaining.Without(deployment.Name)
		index, _ := coordinator.IndexOf(o.rss, deployment.Name)
		// The Deployment goes last, because the Services are found through it.
		objects := []client.Object{coordinator.GenerateSvc(o.rss, index), coordinator.GenerateHeadlessSvc(o.rss, index), deployment}
		for _, obj := range objects {
			if err := r.children.Remove(ctx, o.rss, obj); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeAdoptedCoordinators stops the coordinators that would never confirm the exclusions of a teardown.
func (r *reconciler) removeAdoptedCoordinators(ctx context.Context, o *observation) error {
	var errs []error
	for _, d := range slices.Concat(o.deployments, o.surplusDeployments) {
		if rollout.HasAdoptedTemplate(d) {
			errs = append(errs, r.children.Remove(ctx, o.rss, d.DeepCopy()))
		}
	}
	return errors.Join(errs...)
}

func (r *reconciler) adoptUnsyncedCoordinators(ctx context.Context, o *observation) error {
	var errs []error
	for _, d := range o.deployments {
		if d != nil && !rollout.Managed(d) {
			errs = append(errs, r.writeDeployment(ctx, o, d, rollout.AdoptUnsyncedCoordinator(d)))
		}
	}
	return errors.Join(errs...)
}
