package command

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
)

const barWidth = 30

type nodeTopology struct {
	Node   string      `json:"node"`
	Policy string      `json:"policy,omitempty"`
	Scope  string      `json:"scope,omitempty"`
	Note   string      `json:"note,omitempty"`
	Zones  []zoneUse   `json:"zones,omitempty"`
	Pods   []podInZone `json:"pods,omitempty"`
}

// podInZone says that a pod has resources in a zone or, unless Certain is set, that it may have.
type podInZone struct {
	Zone    int    `json:"zone"`
	Pod     string `json:"pod"`
	Certain bool   `json:"certain"`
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
		Long: "Draw the use of each NUMA zone, counting pods that no report shows yet.\n" +
			"A bar has █ for what is used, ▒ for what may be, and · for what is free.\n" +
			"A pod with a ? may be in another zone instead.",
		Args: cobra.MaximumNArgs(1),
	}
	flags := factory.Bind(cmd)
	cmd.ValidArgsFunction = flags.Names(corev1.SchemeGroupVersion.WithKind("NodeList"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := connectAndSnapshot(cmd.Context(), flags)
		if err != nil {
			return err
		}
		names := map[types.UID]string{}
		for i := range s.pods {
			names[kubelet.UIDOf(&s.pods[i])] = module.NameOf(&s.pods[i])
		}
		all := []nodeTopology{}
		for _, node := range s.nodes {
			if len(args) == 0 || node.Name == args[0] {
				usage := s.tracker.Usage(node.Name)
				described := describeNode(node.Name, usage)
				described.Pods = podsInZones(usage, names)
				all = append(all, described)
			}
		}
		if len(args) > 0 && len(all) == 0 {
			return fmt.Errorf("node %q not found", args[0])
		}
		return kubeflags.Print(flags.Output, cmd.OutOrStdout(), all, drawTopology)
	}
	return cmd
}

func describeNode(node string, usage ledger.NodeUsage) nodeTopology {
	t := nodeTopology{Node: node}
	m := usage.Machine
	if usage.Problem != nil {
		t.Note = usage.Problem.Error()
	} else if m == nil {
		t.Note = "the node has no topology report, and needs none"
	}
	if m == nil {
		return t
	}
	t.Policy = string(m.Policy)
	t.Scope = "container"
	if m.PodScope {
		t.Scope = "pod"
	}
	for z, zone := range m.Zones {
		for r, resource := range m.Resources {
			allocatable := resource.Allocatable[z]
			if allocatable == 0 {
				continue
			}
			// An uncertain amount can reach below zero, or above what the zone has.
			used := m.AmountIn(usage.Used, r, 1<<z)
			least := min(max(used.Lo, 0), allocatable)
			t.Zones = append(t.Zones, zoneUse{
				Zone:        zone.ID,
				Resource:    resource.Name,
				Allocatable: allocatable,
				UsedAtLeast: least,
				UsedAtMost:  min(max(used.Hi, least), allocatable),
			})
		}
	}
	return t
}

// podsInZones is in order of zone, and then of name.
func podsInZones(usage ledger.NodeUsage, names map[types.UID]string) (pods []podInZone) {
	for uid, used := range usage.Pods {
		for z, zone := range usage.Machine.Zones {
			var certain, possible bool
			for r := range usage.Machine.Resources {
				amount := usage.Machine.AmountIn(used, r, 1<<z)
				certain = certain || amount.Lo > 0
				possible = possible || amount.Hi > 0
			}
			if possible {
				pods = append(pods, podInZone{Zone: zone.ID, Pod: names[uid], Certain: certain})
			}
		}
	}
	slices.SortFunc(pods, func(a, b podInZone) int { return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Pod, b.Pod)) })
	return pods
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
			used := kubelet.FormatInterval(z.Resource, kubelet.Interval{Lo: z.UsedAtLeast, Hi: z.UsedAtMost})
			_, _ = fmt.Fprintf(table, "  zone %d\t%s\t%s\t%s of %s\n",
				z.Zone, printers.EscapeTerminal(string(z.Resource)), z.bar(), used, kubelet.Format(z.Resource, z.Allocatable))
		}
		t.drawPods(table)
	}
	return table.Flush()
}

// drawPods writes no tab, so that the long lines do not widen the table above them.
func (t nodeTopology) drawPods(out io.Writer) {
	byZone := map[int][]string{}
	for _, pod := range t.Pods {
		name := pod.Pod
		if !pod.Certain {
			name += "?"
		}
		byZone[pod.Zone] = append(byZone[pod.Zone], name)
	}
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		_, _ = fmt.Fprintf(out, "  pods in zone %d: %s\n", zone, strings.Join(byZone[zone], ", "))
	}
}

func (z zoneUse) bar() string {
	// Rounding up makes even the smallest use visible.
	cells := func(amount int64) int { return int((amount*barWidth + z.Allocatable - 1) / z.Allocatable) }
	least := cells(z.UsedAtLeast)
	most := cells(z.UsedAtMost)
	return strings.Repeat("█", least) + strings.Repeat("▒", most-least) + strings.Repeat("·", barWidth-most)
}
