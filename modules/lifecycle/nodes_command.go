package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/nodes"
)

// commands returns "keelson nodes": the node registry, with lifecycle's view of each node.
func commands(factory *kubeflags.Factory) []*cobra.Command {
	cmd := &cobra.Command{
		Use: "nodes", Short: "List, watch and change nodes, with the health of their agents", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	n := nodeCommands{factory.Bind(cmd)}
	cmd.AddCommand(n.list(), n.get(), n.watch(), n.create(), n.update(), n.delete(), n.locate())
	return []*cobra.Command{cmd}
}

type nodeCommands struct{ flags *kubeflags.Flags }

// withRegistry makes a command's RunE. With reads set, the registry's cache is filled.
func (n nodeCommands) withRegistry(reads bool, run func(context.Context, nodes.Registry, *cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		restConfig, err := n.flags.RESTConfig()
		if err != nil {
			return err
		}
		core, err := coreclient.NewForConfig(restConfig)
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancelCause(cmd.Context())
		defer stop(nil)
		cache := nodes.NewCache()
		if reads {
			// A reflector would hide an unreachable cluster behind its retries.
			if _, err := core.Nodes().List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
				return err
			}
			source := cache.Tap(toolscache.NewListWatchFromClient(core.RESTClient(), "nodes", metav1.NamespaceAll, fields.Everything()))
			reflector := toolscache.NewReflector(source, &corev1.Node{}, toolscache.NewStore(toolscache.MetaNamespaceKeyFunc), 0)
			go func() {
				stop(errors.Join(errors.New("the watch on the cluster's nodes ended"), reflector.ListAndWatchWithContext(ctx)))
			}()
		}
		return run(ctx, nodes.NewRegistry(cache, core.Nodes()), cmd, args)
	}
}

func selectorFlags(cmd *cobra.Command, opts *metav1.ListOptions) {
	cmd.Flags().StringVarP(&opts.LabelSelector, "selector", "l", "", "label selector")
	cmd.Flags().StringVar(&opts.FieldSelector, "field-selector", "", "field selector, on metadata.name or spec.unschedulable")
}

func (n nodeCommands) list() *cobra.Command {
	var opts metav1.ListOptions
	cmd := &cobra.Command{Use: "list", Short: "List nodes with their agents' health, our taints and what happens next", Args: cobra.NoArgs}
	selectorFlags(cmd, &opts)
	cmd.RunE = n.withRegistry(true, func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, _ []string) error {
		selected, err := registry.List(ctx, opts)
		if err != nil {
			return err
		}
		rows, err := n.describe(ctx, registry, selected.Items...)
		if err != nil {
			return err
		}
		return kubeflags.Print(n.flags.Output, cmd.OutOrStdout(), rows, writeNodes)
	})
	return cmd
}

func (n nodeCommands) get() *cobra.Command {
	return &cobra.Command{
		Use: "get NAME", Short: "Show one node; with -o, the Node object itself", Args: cobra.ExactArgs(1),
		ValidArgsFunction: n.flags.Names(corev1.SchemeGroupVersion.WithKind("NodeList")),
		RunE: n.withRegistry(true, func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, args []string) error {
			node, err := registry.Get(ctx, args[0])
			if err != nil {
				return err
			}
			return n.printNode(cmd, node, func(out io.Writer) error {
				rows, err := n.describe(ctx, registry, *node)
				if err != nil {
					return err
				}
				return writeNodes(rows, out)
			})
		}),
	}
}

func (n nodeCommands) printNode(cmd *cobra.Command, node *corev1.Node, forPeople func(io.Writer) error) error {
	node.APIVersion, node.Kind, node.ManagedFields = "v1", "Node", nil
	return kubeflags.Print(n.flags.Output, cmd.OutOrStdout(), node, func(_ *corev1.Node, out io.Writer) error { return forPeople(out) })
}

func (n nodeCommands) watch() *cobra.Command {
	var opts metav1.ListOptions
	cmd := &cobra.Command{Use: "watch", Short: "Print each node, then each change, until Ctrl-C", Args: cobra.NoArgs}
	selectorFlags(cmd, &opts)
	cmd.RunE = n.withRegistry(true, func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, _ []string) error {
		events, err := registry.Watch(ctx, opts)
		if err != nil {
			return err
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			change := nodeChange{string(event.Type), event.Object.(*corev1.Node)}
			if n.flags.Output == "yaml" {
				_, _ = fmt.Fprintln(cmd.OutOrStdout(), "---")
			}
			if err := kubeflags.Print(n.flags.Output, cmd.OutOrStdout(), change, nodeChange.write); err != nil {
				return err
			}
		}
		if cmd.Context().Err() != nil {
			return nil
		}
		return cmp.Or(context.Cause(ctx), errors.New("the watch fell behind; run it again"))
	})
	return cmd
}

func (n nodeCommands) locate() *cobra.Command {
	var connection nodes.Connection
	cmd := &cobra.Command{Use: "locate [SCHEME:]NAME[:PORT]", Short: "Print the URL of a node's kubelet, or of another of its ports", Args: cobra.ExactArgs(1)}
	cmd.Flags().BoolVar(&connection.AllowLoopback, "allow-loopback", false, "accept a loopback address, as the sandbox's nodes have")
	cmd.RunE = n.withRegistry(true, func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, args []string) error {
		location, _, err := nodes.ResourceLocation(ctx, registry, connection, args[0])
		if err != nil {
			return err
		}
		result := map[string]string{"url": strings.TrimPrefix(location.String(), "//")}
		return kubeflags.Print(n.flags.Output, cmd.OutOrStdout(), result, func(result map[string]string, out io.Writer) error {
			_, err := fmt.Fprintln(out, result["url"])
			return err
		})
	})
	return cmd
}
