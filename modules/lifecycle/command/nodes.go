// Package command holds "keelson nodes", and lifecycle's part in status, preflight and uninstall.
package command

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/nodes"
)

// All returns "keelson nodes": the node registry, with lifecycle's view of each node.
func All(factory *kubeflags.Factory) []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "Describe, list and change nodes, and plan their drains",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	n := nodeCommands{flags: factory.Bind(cmd), factory: factory}
	cmd.AddCommand(n.list(), n.get(), n.watch(), n.create(), n.update(), n.delete(), n.locate())
	return []*cobra.Command{cmd}
}

type nodeCommands struct {
	flags   *kubeflags.Flags
	factory *kubeflags.Factory
}

// registryFunc is the body of a command that reads nodes. ctx ends if the watch behind the registry does.
type registryFunc func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, args []string) error

func (n nodeCommands) coreClient() (*coreclient.CoreV1Client, error) {
	restConfig, err := n.flags.RESTConfig()
	if err != nil {
		return nil, err
	}
	return coreclient.NewForConfig(restConfig)
}

// withRegistry makes a command's RunE, which keeps a registry filled for as long as run runs.
func (n nodeCommands) withRegistry(run registryFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		core, err := n.coreClient()
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancelCause(cmd.Context())
		defer stop(nil)
		// A reflector would hide an unreachable cluster behind its retries.
		if _, err := core.Nodes().List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
			return err
		}
		cache := nodes.NewWatchCache()
		source := toolscache.NewListWatchFromClient(core.RESTClient(), "nodes", metav1.NamespaceAll, fields.Everything())
		go func() {
			err := cache.Run(ctx, source)
			stop(errors.Join(errors.New("the watch on the cluster's nodes ended"), err))
		}()
		return run(ctx, nodes.NewRegistry(cache, core.Nodes()), cmd, args)
	}
}

// printNode prints the Node itself if the user asked for JSON or YAML, and otherwise calls forPeople.
func (n nodeCommands) printNode(cmd *cobra.Command, node *corev1.Node, forPeople func(io.Writer) error) error {
	node.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Node"))
	node.ManagedFields = nil
	return kubeflags.Print(n.flags.Output, cmd.OutOrStdout(), node, func(_ *corev1.Node, out io.Writer) error {
		return forPeople(out)
	})
}
