package lifecycle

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
	"k8s.io/cli-runtime/pkg/printers"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
)

type nodeRow struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	NodeReport
}

func (n nodeCommands) describe(ctx context.Context, registry nodes.Registry, selected ...corev1.Node) ([]nodeRow, error) {
	c, err := n.flags.Client()
	if err != nil {
		return nil, err
	}
	cfg, err := n.flags.Config(ctx, c)
	if err != nil {
		return nil, err
	}
	all, err := registry.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	section := config.Settings[settings.Lifecycle](cfg, moduleName)
	if !cfg.Modules.IsEnabled(moduleName) {
		section.Agents = nil
	}
	reports, err := Survey(ctx, section, c, all.Items, time.Now())
	rows := []nodeRow{}
	for i := range selected {
		rows = append(rows, nodeRow{selected[i].Name, statusOf(&selected[i]), reports[selected[i].Name]})
	}
	return rows, err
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

// writeNodes gives each of a node's agents a line.
func writeNodes(rows []nodeRow, out io.Writer) error {
	table := printers.GetNewTabWriter(out)
	_, _ = fmt.Fprintln(table, "NAME\tSTATUS\tAGENT\tHEALTH\tSINCE\tTAINTS\tNEXT")
	for _, row := range rows {
		agents := row.Agents
		if len(agents) == 0 {
			agents = make([]AgentReport, 1)
		}
		for _, a := range agents {
			var since string
			if !a.Since.IsZero() {
				since = duration.HumanDuration(time.Since(a.Since))
			}
			cells := []string{row.Name, row.Status, a.Name, a.Health, since, strings.Join(row.Taints, ","), a.Upcoming()}
			for i := range cells {
				cells[i] = cmp.Or(printers.EscapeTerminal(cells[i]), "-")
			}
			_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
	}
	return table.Flush()
}

type nodeChange struct {
	Type   string       `json:"type"`
	Object *corev1.Node `json:"object"`
}

func (c nodeChange) write(out io.Writer) error {
	line := fmt.Sprintf("%-8s  %s  %s", c.Type, c.Object.Name, statusOf(c.Object))
	if unhealthy := UnhealthyAgents(c.Object); len(unhealthy) > 0 {
		line += "  unhealthy: " + printers.EscapeTerminal(strings.Join(unhealthy, ","))
	}
	_, err := fmt.Fprintln(out, line)
	return err
}
