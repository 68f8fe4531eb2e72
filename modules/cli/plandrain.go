package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
)

// drainPlan has the nodes in the order in which to drain them.
type drainPlan struct {
	Nodes []plannedNode `json:"nodes"`
}

type plannedNode struct {
	Node    string          `json:"node"`
	Pods    int             `json:"pods"`
	Effects []module.Effect `json:"effects"`
}

func planDrainCommand(modules module.List, factory *kubeflags.Factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan-drain (NODE... | -l SELECTOR)",
		Short: "Say what draining nodes would do, and in which order to drain them",
		Long: "Say what draining nodes would do, and in which order to drain them. It changes nothing.\n" +
			"It supposes that all of the nodes are cordoned first, and that no node is added.",
	}
	flags := factory.Bind(cmd)
	selector := cmd.Flags().StringP("selector", "l", "", "label selector of the nodes")
	cmd.ValidArgsFunction = flags.Names(corev1.SchemeGroupVersion.WithKind("NodeList"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (len(args) == 0) == (*selector == "") {
			return errors.New("name some nodes, or select them with -l, but not both")
		}
		cluster, err := module.Connect(cmd.Context(), flags)
		if err != nil {
			return err
		}
		nodes, err := selectNodes(cmd.Context(), cluster, args, *selector)
		if err != nil {
			return err
		}
		drain := &module.Drain{Nodes: nodes}
		if err := askModules(cmd.Context(), cluster, modules, drain); err != nil {
			return err
		}
		return kubeflags.Print(flags.Output, cmd.OutOrStdout(), planOf(drain), drainPlan.write)
	}
	return cmd
}

// selectNodes goes by the names, or else by the selector. It returns at least one node, or an error.
func selectNodes(ctx context.Context, cluster module.Cluster, names []string, selector string) ([]module.Node, error) {
	var nodes []*corev1.Node
	distinct := sets.New[string]()
	for _, name := range names {
		distinct.Insert(strings.TrimPrefix(name, "node/"))
	}
	for _, name := range sets.List(distinct) {
		node := &corev1.Node{}
		if err := cluster.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
	}
	if len(names) == 0 {
		parsed, err := labels.Parse(selector)
		if err != nil {
			return nil, fmt.Errorf("--selector: %w", err)
		}
		nodes, err = cluster.Nodes(ctx, parsed)
		if err != nil {
			return nil, err
		}
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("no node matches %s", selector)
	}
	return cluster.WithPods(ctx, nodes)
}

// askModules also asks the modules that are off, because their pods and budgets may still be there.
func askModules(ctx context.Context, cluster module.Cluster, modules module.List, drain *module.Drain) error {
	for _, m := range modules {
		if err := m.PlanDrain(ctx, cluster, drain); err != nil {
			return fmt.Errorf("%s: %w", m.Name(), err)
		}
	}
	return addKubernetesEffects(ctx, cluster, drain)
}

// refuseDataLoss fails if removing a node as it is would lose data.
func refuseDataLoss(ctx context.Context, modules module.List, flags *kubeflags.Flags, node *corev1.Node) error {
	cluster, err := module.Connect(ctx, flags)
	if err != nil {
		return err
	}
	nodes, err := cluster.WithPods(ctx, []*corev1.Node{node})
	if err != nil {
		return err
	}
	drain := &module.Drain{Nodes: nodes, OnlyTheseNodes: true}
	if err := askModules(ctx, cluster, modules, drain); err != nil {
		return err
	}
	var losses []error
	for _, effect := range drain.Effects[node.Name] {
		if effect.LosesData {
			losses = append(losses, errors.New(effect.Text))
		}
	}
	return errors.Join(losses...)
}

func mostSevereFirst() []module.Severity {
	return []module.Severity{module.Blocks, module.Harms, module.Waits, module.Harmless}
}

// planOf puts the cheapest node first. The others then have the most time for their waits to end by themselves.
func planOf(drain *module.Drain) (plan drainPlan) {
	for _, node := range drain.Nodes {
		effects := append([]module.Effect{}, drain.Effects[node.Name]...)
		slices.SortStableFunc(effects, func(a, b module.Effect) int {
			return slices.Index(mostSevereFirst(), a.Severity) - slices.Index(mostSevereFirst(), b.Severity)
		})
		plan.Nodes = append(plan.Nodes, plannedNode{Node: node.Name, Pods: len(node.PodsToEvict()), Effects: effects})
	}
	slices.SortFunc(plan.Nodes, func(a, b plannedNode) int {
		return cmp.Or(
			cmp.Compare(a.weight(module.Blocks), b.weight(module.Blocks)),
			cmp.Compare(a.weight(module.Harms), b.weight(module.Harms)),
			cmp.Compare(a.weight(module.Waits), b.weight(module.Waits)),
			cmp.Compare(a.Pods, b.Pods),
			cmp.Compare(a.Node, b.Node),
		)
	})
	return plan
}

func (n plannedNode) weight(severity module.Severity) (sum int) {
	for _, effect := range n.Effects {
		if effect.Severity == severity {
			sum += effect.Weight
		}
	}
	return sum
}

func (p drainPlan) write(out io.Writer) error {
	table := printers.GetNewTabWriter(out)
	for i, node := range p.Nodes {
		_, _ = fmt.Fprintf(table, "%d. %s: %d pod(s) to evict\n", i+1, node.Node, node.Pods)
		for _, effect := range node.Effects {
			_, _ = fmt.Fprintf(table, "   %s\t%s\n", effect.Severity, printers.EscapeTerminal(effect.Text))
		}
	}
	if len(p.Nodes) > 1 {
		_, _ = fmt.Fprintln(table, "\nThe cheapest node is first. This supposes that all are cordoned, and that no node is added.")
	}
	return table.Flush()
}
