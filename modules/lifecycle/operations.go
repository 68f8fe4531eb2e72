package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/nodes"
)

// status serves as the preflight too: it says what the next pass would do.
func status(ctx context.Context, in module.Cluster, cfg settings.Lifecycle, f *module.Findings) error {
	var all corev1.NodeList
	if err := in.List(ctx, &all); err != nil {
		return err
	}
	reports, err := Survey(ctx, cfg, in, all.Items, time.Now())
	if err != nil {
		return err
	}
	switch {
	case len(cfg.Agents) == 0:
		f.Notef("no agent is configured, so nothing is tainted or evicted")
	case cfg.DryRun:
		f.Notef("%d agent(s), as a dry run", len(cfg.Agents))
	default:
		f.Notef("%d agent(s)", len(cfg.Agents))
	}
	for _, a := range cfg.Agents {
		if a.Handler == AgentHandlerGeneric && in.Lacks(katalyst.SchemeGroupVersion.WithKind("CustomNodeResource")) {
			f.Alertf("agent %s has handler generic, which needs the CustomNodeResource CRD", a.Name)
		}
	}
	for _, node := range all.Items {
		report := reports[node.Name]
		for _, a := range report.Agents {
			if a.Health == healthUnhealthy {
				details := slices.DeleteFunc([]string{strings.Join(report.Taints, ", "), a.Upcoming()}, func(s string) bool { return s == "" })
				f.Alertf("%s", strings.Join(append([]string{"agent " + a.Name + " is unhealthy on " + node.Name}, details...), "; "))
			}
		}
	}
	others, err := in.Deployed(ctx, "katalyst-controller")
	for _, name := range others {
		f.Notef("Katalyst's controller %s is running; switch off its lifecycle controller", name)
	}
	return err
}

func uninstall(ctx context.Context, in module.Cluster, _ settings.Lifecycle, plan *module.Plan) error {
	var all corev1.NodeList
	var cnrs nodes.CustomNodeResourceList
	if err := errors.Join(in.List(ctx, &all), in.ListOptional(ctx, &cnrs)); err != nil {
		return err
	}
	for _, node := range all.Items {
		module.Edit(plan, in, "remove our taints and records from Node", &node, func(node *corev1.Node) bool {
			before := len(node.Annotations)
			delete(node.Annotations, HealthAnnotation)
			setTaints(&node.ObjectMeta, &node.Spec.Taints, nil, nodeTaintID)
			return len(node.Annotations) < before
		})
	}
	for _, cnr := range cnrs.Items {
		module.Edit(plan, in, "remove our taints from CustomNodeResource", &cnr, func(cnr *nodes.CustomNodeResource) bool {
			before := len(cnr.Annotations)
			setTaints(&cnr.ObjectMeta, &cnr.Spec.Taints, nil, cnrTaintID)
			return len(cnr.Annotations) < before
		})
	}
	return nil
}
