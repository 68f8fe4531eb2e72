package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/cli-runtime/pkg/printers"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
)

type nodeRow struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	nodeReport
}

func (n nodeCommands) rowsOf(ctx context.Context, reader nodes.Reader, selected ...corev1.Node) ([]nodeRow, error) {
	c, err := n.flags.Client()
	if err != nil {
		return nil, err
	}
	cfg, err := n.flags.Config(ctx, c)
	if err != nil {
		return nil, err
	}
	lifecycle := config.Settings[settings.Lifecycle](cfg, settings.Name)
	// With the module off no agent is checked, but the taints that it left are still shown.
	if !cfg.Modules.IsEnabled(settings.Name) {
		lifecycle.Agents = nil
	}
	all, err := reader.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	reports, err := reportNodes(ctx, c, lifecycle, all.Items, time.Now())
	if err != nil {
		return nil, err
	}
	rows := make([]nodeRow, len(selected))
	for i := range selected {
		node := &selected[i]
		rows[i] = nodeRow{Name: node.Name, Status: statusOf(node), nodeReport: reports[node.Name]}
	}
	return rows, nil
}

func statusOf(node *corev1.Node) string {
	status := "NotReady"
	if nodeutil.IsNodeReady(node) {
		status = "Ready"
	}
	if node.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	return status
}

// writeTable gives each of a node's agents a line. A node with no agent has one line too.
func writeTable(rows []nodeRow, out io.Writer) error {
	now := time.Now()
	table := printers.GetNewTabWriter(out)
	_, _ = fmt.Fprintln(table, "NAME\tSTATUS\tAGENT\tHEALTH\tSINCE\tTAINTS\tNEXT\tCAUSE")
	for _, row := range rows {
		agents := row.Agents
		if len(agents) == 0 {
			agents = make([]health.AgentReport, 1)
		}
		for _, agent := range agents {
			var since string
			if !agent.Since.IsZero() {
				since = duration.HumanDuration(now.Sub(agent.Since))
			}
			taints := strings.Join(row.Taints, ",")
			cells := []string{
				row.Name, row.Status, agent.Name, string(agent.Health), since, taints, agent.Upcoming(now), agent.Cause,
			}
			for i := range cells {
				cells[i] = cmp.Or(printers.EscapeTerminal(cells[i]), "-")
			}
			_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
	}
	return table.Flush()
}

// nodeChange is one event of "keelson nodes watch".
type nodeChange struct {
	Type   watch.EventType `json:"type"`
	Object *corev1.Node    `json:"object"`
}

func (c nodeChange) write(out io.Writer) error {
	line := fmt.Sprintf("%-8s  %s  %s", c.Type, c.Object.Name, statusOf(c.Object))
	if unhealthy := health.UnhealthyAgents(c.Object); len(unhealthy) > 0 {
		line += "  unhealthy: " + printers.EscapeTerminal(strings.Join(unhealthy, ","))
	}
	_, err := fmt.Fprintln(out, line)
	return err
}
