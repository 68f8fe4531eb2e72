package lifecycle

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

// nodeFile is the flags of the commands that take a Node.
type nodeFile struct {
	path   string
	dryRun bool
}

func (f *nodeFile) bind(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.path, "filename", "f", "", "file with one Node, or - for standard input")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "apply the API server's rules here, and store nothing")
	_ = cmd.MarkFlagRequired("filename")
}

func (f *nodeFile) read(cmd *cobra.Command) (*corev1.Node, error) {
	in := cmd.InOrStdin()
	if f.path != "-" {
		file, err := os.Open(f.path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	node := &corev1.Node{}
	document, err := config.ReadDocument(in)
	if err == nil {
		err = yaml.UnmarshalStrict(document, node)
	}
	if err == nil && (node.APIVersion != "v1" || node.Kind != "Node" || node.Name == "") {
		err = errors.New("it needs apiVersion v1, kind Node and metadata.name")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return node, nil
}

func (n nodeCommands) printWritten(cmd *cobra.Command, node *corev1.Node, verb string, dryRun bool) error {
	if dryRun {
		verb += " (dry run)"
	}
	return n.printNode(cmd, node, func(out io.Writer) error {
		_, err := fmt.Fprintf(out, "node/%s %s\n", node.Name, verb)
		return err
	})
}

func (n nodeCommands) create() *cobra.Command {
	var file nodeFile
	cmd := &cobra.Command{Use: "create -f FILE", Short: "Create a Node, status included", Args: cobra.NoArgs}
	file.bind(cmd)
	cmd.RunE = n.withRegistry(false, func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, _ []string) error {
		node, err := file.read(cmd)
		if err != nil {
			return err
		}
		if file.dryRun {
			node, err = nodes.Strategy().Create(ctx, node)
		} else {
			node, err = registry.Create(ctx, node, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
		return n.printWritten(cmd, node, "created", file.dryRun)
	})
	return cmd
}

func (n nodeCommands) update() *cobra.Command {
	var file nodeFile
	var status bool
	cmd := &cobra.Command{Use: "update -f FILE", Short: "Replace a Node but for its status, or with --status but for its spec", Args: cobra.NoArgs}
	file.bind(cmd)
	cmd.Flags().BoolVar(&status, "status", false, "update the status subresource")
	cmd.RunE = n.withRegistry(true, func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, _ []string) error {
		node, err := file.read(cmd)
		if err != nil {
			return err
		}
		old, err := registry.Get(ctx, node.Name)
		if err != nil {
			return err
		}
		rules, write := nodes.Strategy(), registry.Update
		if status {
			rules, write = nodes.StatusStrategy(), registry.UpdateStatus
		}
		if file.dryRun {
			node, err = rules.Update(ctx, node, old)
		} else {
			node, err = write(ctx, node, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
		return n.printWritten(cmd, node, "updated", file.dryRun)
	})
	return cmd
}

func (n nodeCommands) delete() *cobra.Command {
	return &cobra.Command{
		Use: "delete NAME", Short: "Delete a Node. This does not drain it", Args: cobra.ExactArgs(1),
		RunE: n.withRegistry(true, func(ctx context.Context, registry nodes.Registry, cmd *cobra.Command, args []string) error {
			node, err := registry.Get(ctx, args[0])
			if err == nil {
				err = registry.Delete(ctx, node.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(node.UID))})
			}
			if err != nil {
				return err
			}
			return n.printWritten(cmd, node, "deleted", false)
		}),
	}
}
