package command

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/controller"
	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/owned"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/nodes"
)

// Uninstall plans the removal of keelson's taints, records and conditions.
func Uninstall(ctx context.Context, cluster module.Cluster, _ settings.Lifecycle, plan *module.Plan) error {
	var all corev1.NodeList
	if err := cluster.List(ctx, &all); err != nil {
		return err
	}
	var cnrs nodes.CustomNodeResourceList
	if err := cluster.ListOptional(ctx, &cnrs); err != nil {
		return err
	}
	for i := range all.Items {
		module.Edit(plan, cluster, "remove our taints and records from Node", &all.Items[i], cleanNode)
		if patch := controller.ConditionPatch(&all.Items[i], nil); patch != nil {
			plan.Steps = append(plan.Steps, module.Step{
				What: "remove our conditions from Node " + all.Items[i].Name,
				Do: func(ctx context.Context) error {
					return client.IgnoreNotFound(cluster.Status().Patch(ctx, &all.Items[i], patch))
				},
			})
		}
	}
	for _, cnr := range cnrs.Items {
		if _, found := cnr.Annotations[owned.TaintsAnnotation]; !found {
			continue
		}
		plan.Steps = append(plan.Steps, module.Step{
			What: "remove our taints from CustomNodeResource " + cnr.Name,
			Do:   func(ctx context.Context) error { return cleanCNR(ctx, cluster, cnr.Name) },
		})
	}
	return nil
}

// cleanNode reports whether it changed the node. Each taint of ours is listed in an annotation.
func cleanNode(node *corev1.Node) bool {
	annotations := len(node.Annotations)
	node.Spec.Taints, _ = owned.SetTaints(node, node.Spec.Taints, nil, owned.NodeTaintID)
	health.WriteRecords(node, nil)
	return len(node.Annotations) < annotations
}

// cleanCNR does not use module.Edit, whose merge patch would rewrite other people's taints.
func cleanCNR(ctx context.Context, c client.Client, name string) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		cnr := &nodes.CustomNodeResource{}
		if err := c.Get(ctx, client.ObjectKey{Name: name}, cnr); err != nil {
			return err
		}
		_, err := controller.SetCNRTaints(ctx, c, cnr, nil)
		return err
	})
	return client.IgnoreNotFound(err)
}
