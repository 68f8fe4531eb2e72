package command

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/module"
)

// DescribeNode adds the node's agents, and the taints that they have caused.
func DescribeNode(ctx context.Context, cluster module.Cluster, cfg settings.Lifecycle, node module.Node, findings *module.Findings) error {
	// The safety limits count every node, but matter only if there is an agent.
	all := corev1.NodeList{Items: []corev1.Node{*node.Node}}
	if len(cfg.Agents) > 0 {
		all = corev1.NodeList{}
		if err := cluster.List(ctx, &all); err != nil {
			return err
		}
	}
	now := time.Now()
	reports, err := reportNodes(ctx, cluster, cfg, all.Items, now)
	if err != nil {
		return err
	}
	report := reports[node.Name]
	for _, agent := range report.Agents {
		state := "agent " + agent.Name + " is " + strings.ToLower(string(agent.Health))
		if !agent.Since.IsZero() {
			state += " for " + duration.HumanDuration(now.Sub(agent.Since))
		}
		parts := []string{state}
		if agent.Cause != "" {
			parts = append(parts, agent.Cause)
		}
		if upcoming := agent.Upcoming(now); upcoming != "" {
			parts = append(parts, "next, "+upcoming)
		}
		*findings = append(*findings, module.Finding{Attention: agent.Health == health.Unhealthy, Text: strings.Join(parts, "; ")})
	}
	if len(report.Taints) > 0 {
		findings.Notef("keelson's taints, which it lifts once the agents work: %s", strings.Join(report.Taints, ", "))
	}
	return nil
}
