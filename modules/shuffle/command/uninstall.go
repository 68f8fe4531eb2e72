package command

import (
	"context"
	"fmt"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/karpenter"
	"github.com/keelson-io/keelson/modules/shuffle/lookup"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/settings"
)

// Uninstall plans the removal of what would do harm without keelson. The services themselves keep running.
func Uninstall(ctx context.Context, cluster module.Cluster, _ settings.Shuffle, plan *module.Plan) error {
	operator, err := lookup.DetectOperator(ctx, cluster, clock.RealClock{})
	if err != nil {
		return err
	}
	var services v1alpha1.RemoteShuffleServiceList
	if err := cluster.ListOptional(ctx, &services); err != nil {
		return err
	}
	if err := planAutoscalers(ctx, cluster, plan); err != nil {
		return err
	}
	if err := planBudgets(ctx, cluster, plan); err != nil {
		return err
	}
	var nodes corev1.NodeList
	if err := cluster.List(ctx, &nodes); err != nil {
		return err
	}
	for i := range nodes.Items {
		module.Edit(plan, cluster, "remove the taint "+karpenter.Taint().Key+" from Node", &nodes.Items[i], karpenter.RemoveTaint)
	}
	for i := range services.Items {
		rss := &services.Items[i]
		addDrainObstacle(rss, plan)
		// Uniffle's operator uses the same finalizer, so the finalizer stays if that operator is back.
		if !operator.ControllerRunning {
			planFinalizer(cluster, rss, plan)
		}
	}
	if len(services.Items) > 0 {
		plan.Kept = append(plan.Kept, fmt.Sprintf(
			"%d RemoteShuffleService(s), their servers and their CRD. Deleting the CRD wipes the servers", len(services.Items)))
	}
	return nil
}

// planAutoscalers deletes the servers' autoscalers. With nothing to drain servers, the next dip in load would delete
// some that hold data.
func planAutoscalers(ctx context.Context, cluster module.Cluster, plan *module.Plan) error {
	var autoscalers autoscalingv2.HorizontalPodAutoscalerList
	if err := cluster.List(ctx, &autoscalers, client.HasLabels{informers.ManagedLabel, server.Label}); err != nil {
		return err
	}
	for i := range autoscalers.Items {
		plan.Delete(cluster, "HorizontalPodAutoscaler", &autoscalers.Items[i])
	}
	return nil
}

// planBudgets deletes the disruption budgets. With nothing to release servers, they would block evictions for good.
func planBudgets(ctx context.Context, cluster module.Cluster, plan *module.Plan) error {
	var budgets policyv1.PodDisruptionBudgetList
	if err := cluster.List(ctx, &budgets, client.HasLabels{informers.ManagedLabel}); err != nil {
		return err
	}
	for i := range budgets.Items {
		budget := &budgets.Items[i]
		owner := metav1.GetControllerOf(budget)
		if owner == nil || owner.Kind == v1alpha1.GroupVersionKind().Kind {
			plan.Delete(cluster, "PodDisruptionBudget", budget)
		}
	}
	return nil
}

func addDrainObstacle(rss *v1alpha1.RemoteShuffleService, plan *module.Plan) {
	var draining []string
	for _, d := range rss.Status.Drains {
		draining = append(draining, d.Pod)
	}
	if len(draining) > 0 {
		plan.Obstacles = append(plan.Obstacles, fmt.Sprintf(
			"%s is draining %s, which nothing would hold back from deletion", module.NameOf(rss), strings.Join(draining, ", ")))
	}
}

// planFinalizer removes the finalizer, unless that would let a pending deletion wipe the servers.
func planFinalizer(cluster module.Cluster, rss *v1alpha1.RemoteShuffleService, plan *module.Plan) {
	if rss.DeletionTimestamp != nil && controllerutil.ContainsFinalizer(rss, v1alpha1.Finalizer) {
		plan.Kept = append(plan.Kept, fmt.Sprintf(
			`the finalizer of %s, which is being deleted. Once no job needs its data, let it go: `+
				`kubectl patch rss %s -n %s --type merge -p '{"metadata":{"finalizers":null}}'`,
			module.NameOf(rss), rss.Name, rss.Namespace))
	}
	removeFinalizer := func(latest *v1alpha1.RemoteShuffleService) bool {
		if latest.DeletionTimestamp != nil {
			return false
		}
		return controllerutil.RemoveFinalizer(latest, v1alpha1.Finalizer)
	}
	module.Edit(plan, cluster, "remove the finalizer of RemoteShuffleService", rss, removeFinalizer)
}
