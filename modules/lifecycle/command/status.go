package command

import (
	"context"
	"slices"
	"strings"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/lifecycle/handler"
	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/module"
)

// Status names each unhealthy agent, and what happens next. That makes it the preflight check too.
func Status(ctx context.Context, cluster module.Cluster, cfg settings.Lifecycle, findings *module.Findings) error {
	var all corev1.NodeList
	if err := cluster.List(ctx, &all); err != nil {
		return err
	}
	now := time.Now()
	reports, err := reportNodes(ctx, cluster, cfg, all.Items, now)
	if err != nil {
		return err
	}

	switch {
	case len(cfg.Agents) == 0:
		findings.Notef("no agent is configured, so nothing is tainted or evicted")
	case cfg.DryRun:
		findings.Notef("%d agent(s), as a dry run", len(cfg.Agents))
	default:
		findings.Notef("%d agent(s)", len(cfg.Agents))
	}
	cnrKind := katalyst.SchemeGroupVersion.WithKind("CustomNodeResource")
	for _, agent := range cfg.Agents {
		if agent.Handler == handler.AgentHandlerGeneric && cluster.Lacks(cnrKind) {
			findings.Alertf("agent %s has handler generic, which needs the CustomNodeResource CRD", agent.Name)
		}
	}
	for _, node := range all.Items {
		alertUnhealthy(findings, node.Name, reports[node.Name], now)
	}

	others, err := cluster.Deployed(ctx, "katalyst-controller")
	for _, name := range others {
		findings.Notef("Katalyst's controller %s is running; switch off its lifecycle controller", name)
	}
	return err
}

func alertUnhealthy(findings *module.Findings, node string, report nodeReport, now time.Time) {
	for _, agent := range report.Agents {
		if agent.Health != health.Unhealthy {
			continue
		}
		parts := []string{
			"agent " + agent.Name + " is unhealthy on " + node,
			strings.Join(report.Taints, ", "),
			agent.Upcoming(now),
			agent.Cause,
		}
		parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
		findings.Alertf("%s", strings.Join(parts, "; "))
	}
}
