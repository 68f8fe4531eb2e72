package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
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
		Use:   "topology [NODE | -l SELECTOR]",
		Short: "Draw the use of each NUMA zone",
		Long: "Draw the use of each NUMA zone, counting pods that no report shows yet.\n" +
			"A bar has █ for what is used, ▒ for what may be, and · for what is free.\n" +
			"A pod with a ? may be in another zone instead. More than 20 nodes are summed up.",
		Args: cobra.MaximumNArgs(1),
	}
	flags := factory.Bind(cmd)
	selector := cmd.Flags().StringP("selector", "l", "", "label selector of the nodes")
	each := cmd.Flags().Bool("each", false, "draw each node, however many there are")
	cmd.ValidArgsFunction = flags.Names(corev1.SchemeGroupVersion.WithKind("NodeList"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		selected, err := labels.Parse(*selector)
		if err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
		s, err := snapshotForTopology(cmd.Context(), flags, args)
		if err != nil {
			return err
		}
		all := []nodeTopology{}
		for _, node := range s.nodes {
			if selected.Matches(labels.Set(node.Labels)) {
				all = append(all, s.topologyOf(node.Name))
			}
		}
		if len(all) == 0 && !selected.Empty() {
			return fmt.Errorf("no node matches %s", selected)
		}
		if len(all) >= largeFleet && !*each {
			return kubeflags.Print(flags.Output, cmd.OutOrStdout(), all, writeFleet)
		}
		return kubeflags.Print(flags.Output, cmd.OutOrStdout(), all, drawTopology)
	}
	return cmd
}

// snapshotForTopology reads only the node that args names, if there is one.
func snapshotForTopology(ctx context.Context, flags *kubeflags.Flags, args []string) (*snapshot, error) {
	cluster, cfg, err := connect(ctx, flags)
	if err != nil {
		return nil, err
	}
	if len(args) == 0 {
		return takeSnapshot(ctx, cluster, cfg, focus{})
	}
	node := &corev1.Node{}
	if err := cluster.Get(ctx, client.ObjectKey{Name: args[0]}, node); err != nil {
		return nil, err
	}
	return takeSnapshotOf(ctx, cluster, cfg, focus{}, node)
}

func (s *snapshot) topologyOf(node string) nodeTopology {
	usage := s.tracker.Usage(node)
	described := describeNode(node, usage)
	described.Pods = podsInZones(usage, s.names)
	return described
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
			_, _ = fmt.Fprintf(table, "  zone %d\t%s\t%s\t%s\n", z.Zone, printers.EscapeTerminal(string(z.Resource)), z.bar(), z.amounts())
		}
		t.drawPods(table)
	}
	return table.Flush()
}

func (t nodeTopology) podsByZone() map[int][]string {
	byZone := map[int][]string{}
	for _, pod := range t.Pods {
		name := pod.Pod
		if !pod.Certain {
			name += "?"
		}
		byZone[pod.Zone] = append(byZone[pod.Zone], name)
	}
	return byZone
}

// drawPods writes no tab, so that the long lines do not widen the table above them.
func (t nodeTopology) drawPods(out io.Writer) {
	byZone := t.podsByZone()
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		_, _ = fmt.Fprintf(out, "  pods in zone %d: %s\n", zone, strings.Join(byZone[zone], ", "))
	}
}

func (z zoneUse) amounts() string {
	return kubelet.FormatInterval(z.Resource, kubelet.Interval{Lo: z.UsedAtLeast, Hi: z.UsedAtMost}) + " of " + kubelet.Format(z.Resource, z.Allocatable)
}

func (z zoneUse) bar() string {
	// Rounding up makes even the smallest use visible.
	cells := func(amount int64) int { return int((amount*barWidth + z.Allocatable - 1) / z.Allocatable) }
	least := cells(z.UsedAtLeast)
	most := cells(z.UsedAtMost)
	return strings.Repeat("█", least) + strings.Repeat("▒", most-least) + strings.Repeat("·", barWidth-most)
}
