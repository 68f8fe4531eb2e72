package command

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

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/nodes"
)

func bindSelectors(cmd *cobra.Command, opts *metav1.ListOptions) {
	cmd.Flags().StringVarP(&opts.LabelSelector, "selector", "l", "", "label selector")
	cmd.Flags().StringVar(&opts.FieldSelector, "field-selector", "",
		"field selector, on metadata.name or spec.unschedulable")
}

func (n nodeCommands) list() *cobra.Command {
	var opts metav1.ListOptions
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List nodes with their agents' health, our taints and what happens next",
		Args:  cobra.NoArgs,
	}
	bindSelectors(cmd, &opts)
	cmd.RunE = n.withRegistry(func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, _ []string) error {
		selected, err := registry.List(ctx, opts)
		if err != nil {
			return err
		}
		rows, err := n.rowsOf(ctx, registry, selected.Items...)
		if err != nil {
			return err
		}
		return kubeflags.Print(n.flags.Output, cmd.OutOrStdout(), rows, writeTable)
	})
	return cmd
}

func (n nodeCommands) get() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "get NAME",
		Short:             "Show one node; with -o, the Node object itself",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: n.flags.Names(corev1.SchemeGroupVersion.WithKind("NodeList")),
	}
	cmd.RunE = n.withRegistry(func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, args []string) error {
		node, err := registry.Get(ctx, args[0])
		if err != nil {
			return err
		}
		return n.printNode(cmd, node, func(out io.Writer) error {
			rows, err := n.rowsOf(ctx, registry, *node)
			if err != nil {
				return err
			}
			return writeTable(rows, out)
		})
	})
	return cmd
}

func (n nodeCommands) watch() *cobra.Command {
	var opts metav1.ListOptions
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print each node, then each change, until Ctrl-C",
		Args:  cobra.NoArgs,
	}
	bindSelectors(cmd, &opts)
	cmd.RunE = n.withRegistry(func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, _ []string) error {
		events, err := registry.Watch(ctx, opts)
		if err != nil {
			return err
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			if n.flags.Output == "yaml" {
				_, _ = fmt.Fprintln(cmd.OutOrStdout(), "---")
			}
			change := nodeChange{Type: event.Type, Object: event.Object.(*corev1.Node)}
			if err := kubeflags.Print(n.flags.Output, cmd.OutOrStdout(), change, nodeChange.write); err != nil {
				return err
			}
		}
		select {
		case <-cmd.Context().Done():
			return nil // Ctrl-C is the usual way to end a watch
		default:
			return cmp.Or(context.Cause(ctx), errors.New("the watch fell behind; run it again"))
		}
	})
	return cmd
}

type location struct {
	URL string `json:"url"`
}

func (l location) write(out io.Writer) error {
	_, err := fmt.Fprintln(out, l.URL)
	return err
}

func (n nodeCommands) locate() *cobra.Command {
	var connection nodes.Connection
	cmd := &cobra.Command{
		Use:   "locate [SCHEME:]NAME[:PORT]",
		Short: "Print the URL of a node's kubelet, or of another of its ports",
		Args:  cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVar(&connection.AllowLoopback, "allow-loopback", false,
		"accept a loopback address, as the sandbox's nodes have")
	cmd.RunE = n.withRegistry(func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, args []string) error {
		url, _, err := nodes.ResourceLocation(ctx, registry, connection, args[0])
		if err != nil {
			return err
		}
		// A URL with no scheme would be printed as //host:port.
		result := location{URL: strings.TrimPrefix(url.String(), "//")}
		return kubeflags.Print(n.flags.Output, cmd.OutOrStdout(), result, location.write)
	})
	return cmd
}
