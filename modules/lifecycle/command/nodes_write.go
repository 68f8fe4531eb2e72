package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/nodes"
)

// fileFlags are the flags of the commands that take a Node from a file.
type fileFlags struct {
	path   string
	dryRun bool
}

func (f *fileFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.path, "filename", "f", "", "file with one Node, or - for standard input")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "apply the API server's rules here, and store nothing")
	_ = cmd.MarkFlagRequired("filename") // it fails only for an unknown flag
}

func (f *fileFlags) read(cmd *cobra.Command) (*corev1.Node, error) {
	in := cmd.InOrStdin()
	if f.path != "-" {
		file, err := os.Open(f.path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	node, err := decodeNode(in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return node, nil
}

// pastTense says what was done, such as "created (dry run)".
func (f *fileFlags) pastTense(verb string) string {
	if f.dryRun {
		return verb + " (dry run)"
	}
	return verb
}

func decodeNode(in io.Reader) (*corev1.Node, error) {
	document, err := config.ReadDocument(in)
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{}
	if err := yaml.UnmarshalStrict(document, node); err != nil {
		return nil, err
	}
	if node.APIVersion != "v1" || node.Kind != "Node" || node.Name == "" {
		return nil, errors.New("it needs apiVersion v1, kind Node and metadata.name")
	}
	return node, nil
}

func (n nodeCommands) printWritten(cmd *cobra.Command, node *corev1.Node, done string) error {
	return n.printNode(cmd, node, func(out io.Writer) error {
		_, err := fmt.Fprintf(out, "node/%s %s\n", node.Name, done)
		return err
	})
}

func (n nodeCommands) create() *cobra.Command {
	var file fileFlags
	cmd := &cobra.Command{
		Use:   "create -f FILE",
		Short: "Create a Node, status included",
		Args:  cobra.NoArgs,
	}
	file.bind(cmd)
	// It reads no node, so it does not wait for a registry to fill.
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		core, err := n.coreClient()
		if err != nil {
			return err
		}
		node, err := file.read(cmd)
		if err != nil {
			return err
		}
		if file.dryRun {
			node, err = nodes.Strategy().Create(cmd.Context(), node)
		} else {
			node, err = core.Nodes().Create(cmd.Context(), node, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
		return n.printWritten(cmd, node, file.pastTense("created"))
	}
	return cmd
}

func (n nodeCommands) update() *cobra.Command {
	var file fileFlags
	var status bool
	cmd := &cobra.Command{
		Use:   "update -f FILE",
		Short: "Update a Node's metadata and spec, or with --status its metadata and status",
		Args:  cobra.NoArgs,
	}
	file.bind(cmd)
	cmd.Flags().BoolVar(&status, "status", false, "update the status subresource")
	cmd.RunE = n.withRegistry(func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, _ []string) error {
		node, err := file.read(cmd)
		if err != nil {
			return err
		}
		old, err := registry.Get(ctx, node.Name)
		if err != nil {
			return err
		}
		switch {
		case file.dryRun && status:
			node, err = nodes.StatusStrategy().Update(ctx, node, old)
		case file.dryRun:
			node, err = nodes.Strategy().Update(ctx, node, old)
		case status:
			node, err = registry.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		default:
			node, err = registry.Update(ctx, node, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
		return n.printWritten(cmd, node, file.pastTense("updated"))
	})
	return cmd
}

func (n nodeCommands) delete() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a Node. This does not drain it, and stops if data could be lost",
		Args:  cobra.ExactArgs(1),
	}
	force := cmd.Flags().Bool("force", false, "delete it even if a shuffle server on it may hold data")
	cmd.RunE = n.withRegistry(func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, args []string) error {
		node, err := registry.Get(ctx, args[0])
		if err != nil {
			return err
		}
		if !*force {
			if err := n.factory.RefuseDataLoss(ctx, n.flags, node); err != nil {
				return fmt.Errorf("node %s is not deleted, as data could be lost; drain it first, or pass --force:\n%w", node.Name, err)
			}
		}
		sameNode := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(node.UID))}
		if err := registry.Delete(ctx, node.Name, sameNode); err != nil {
			return err
		}
		return n.printWritten(cmd, node, "deleted")
	})
	return cmd
}
