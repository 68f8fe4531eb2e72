package command

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

const barWidth = 30

type nodeTopology struct {
	Node   string    `json:"node"`
	Policy string    `json:"policy,omitempty"`
	Scope  string    `json:"scope,omitempty"`
	Note   string    `json:"note,omitempty"`
	Zones  []zoneUse `json:"zones,omitempty"`
}

// zoneUse counts millicores of CPU, and units of the rest.
type zoneUse struct {
	Zone        int                 `json:"zone"`
	Resource    corev1.ResourceName `json:"resource"`
	Allocatable int64               `json:"allocatable"`
	UsedAtLeast int64               `json:"usedAtLeast"`
	UsedAtMost  int64               `json:"usedAtMost"`
}

func topologyCommand(factory *kubeflags.Factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topology [NODE]",
		Short: "Draw the use of each NUMA zone",
		Long:  "Draw the use of each NUMA zone, counting pods that no report shows yet.\nA bar has █ for what is used, ▒ for what may be, and · for what is free.",
		Args:  cobra.MaximumNArgs(1),
	}
	flags := factory.Bind(cmd)
	cmd.ValidArgsFunction = flags.Names(corev1.SchemeGroupVersion.WithKind("NodeList"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := surveyWith(cmd.Context(), flags)
		if err == nil && len(args) > 0 {
			err = s.keepNode(args[0])
		}
		if err != nil {
			return err
		}
		all := []nodeTopology{}
		for _, node := range s.nodes {
			all = append(all, s.topology(node.Name))
		}
		return kubeflags.Print(flags.Output, cmd.OutOrStdout(), all, drawTopology)
	}
	return cmd
}

func (s *survey) topology(node string) nodeTopology {
	m, used, note := s.tracker.Usage(node)
	if m == nil {
		return nodeTopology{Node: node, Note: cmp.Or(note, "the node has no topology report, and needs none")}
	}
	t := nodeTopology{Node: node, Policy: string(m.Policy), Scope: "container", Note: note}
	if m.PodScope {
		t.Scope = "pod"
	}
	for z, zone := range m.Zones {
		for r, resource := range m.Resources {
			if all := resource.Allocatable[z]; all > 0 {
				span := m.In(used, r, 1<<z)
				least := min(max(span.Lo, 0), all)
				t.Zones = append(t.Zones, zoneUse{zone.ID, resource.Name, all, least, min(max(span.Hi, least), all)})
			}
		}
	}
	return t
}

func drawTopology(nodes []nodeTopology, out io.Writer) error {
	table := printers.GetNewTabWriter(out)
	if len(nodes) == 0 {
		_, _ = fmt.Fprintln(table, "The cluster has no nodes.")
	}
	for _, t := range nodes {
		title := t.Node
		if t.Policy != "" {
			title += fmt.Sprintf("  (%s, %s scope)", t.Policy, t.Scope)
		}
		_, _ = fmt.Fprintln(table, strings.TrimSpace(title+"  "+printers.EscapeTerminal(t.Note)))
		for _, z := range t.Zones {
			// Rounding up shows any use at all.
			cells := func(amount int64) int { return int((amount*barWidth + z.Allocatable - 1) / z.Allocatable) }
			sure, most := cells(z.UsedAtLeast), cells(z.UsedAtMost)
			_, _ = fmt.Fprintf(table, "  zone %d\t%s\t%s\t%s of %s\n", z.Zone, printers.EscapeTerminal(string(z.Resource)),
				strings.Repeat("█", sure)+strings.Repeat("▒", most-sure)+strings.Repeat("·", barWidth-most),
				kubelet.FormatSpan(z.Resource, kubelet.Span{Lo: z.UsedAtLeast, Hi: z.UsedAtMost}), kubelet.Format(z.Resource, z.Allocatable))
		}
	}
	return table.Flush()
}
