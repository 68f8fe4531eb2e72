package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
)

func describeCommand(modules module.List, factory *kubeflags.Factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe NODE",
		Short: "Show all that keelson knows of a node, and what stands in the way of its removal",
		Args:  cobra.ExactArgs(1),
	}
	flags := factory.Bind(cmd)
	cmd.ValidArgsFunction = flags.Names(corev1.SchemeGroupVersion.WithKind("NodeList"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		cluster, err := module.Connect(ctx, flags)
		if err != nil {
			return err
		}
		nodes, err := selectNodes(ctx, cluster, args, "")
		if err != nil {
			return err
		}
		node := nodes[0]
		sections := []section{describeNodeItself(node)}
		for _, m := range modules.Enabled(cluster.Config) {
			s := section{Name: m.Name(), State: stateOK}
			s.examine(ctx, cluster, func(ctx context.Context, cluster module.Cluster, findings *module.Findings) error {
				return m.DescribeNode(ctx, cluster, node, findings)
			})
			if len(s.Findings) > 0 {
				sections = append(sections, s)
			}
		}
		removal := section{Name: "removal", State: stateOK}
		removal.examine(ctx, cluster, func(ctx context.Context, cluster module.Cluster, findings *module.Findings) error {
			return describeRemoval(ctx, cluster, modules, node, findings)
		})
		sections = append(sections, removal)
		markAttention(sections)
		return kubeflags.Print(flags.Output, cmd.OutOrStdout(), sections, writeAllOfSections)
	}
	return cmd
}

func describeNodeItself(node module.Node) section {
	s := section{Name: "node", State: stateOK}
	if nodeutil.IsNodeReady(node.Node) {
		s.Findings.Notef("%s is Ready, with %d pod(s)", node.Name, len(node.Pods))
	} else {
		s.Findings.Alertf("%s is not Ready, with %d pod(s)", node.Name, len(node.Pods))
	}
	if node.Spec.Unschedulable {
		s.Findings.Notef("it is cordoned")
	}
	var taints []string
	for _, taint := range node.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	if len(taints) > 0 {
		s.Findings.Notef("taints: %s", strings.Join(taints, ", "))
	}
	return s
}

func describeRemoval(ctx context.Context, cluster module.Cluster, modules module.List, node module.Node, findings *module.Findings) error {
	drain := &module.Drain{Nodes: []module.Node{node}, OnlyTheseNodes: true}
	if err := askModules(ctx, cluster, modules, drain); err != nil {
		return err
	}
	for _, effect := range drain.Effects[node.Name] {
		*findings = append(*findings, module.Finding{
			Attention: effect.Severity == module.Blocks,
			Text:      fmt.Sprintf("%s: %s", effect.Severity, effect.Text),
		})
	}
	if len(*findings) == 0 {
		findings.Notef("nothing stands in the way of a drain")
	}
	findings.Notef("to see whether its pods fit elsewhere: keelson nodes plan-drain %s", node.Name)
	return nil
}
