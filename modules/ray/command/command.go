// Package command holds "keelson ray", and the module's part of "keelson status", "preflight" and "uninstall".
package command

import (
	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
)

// All returns the module's commands.
func All(factory *kubeflags.Factory) []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "ray",
		Short: "Commands for RayClusters",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(issueCertCommand(), credentialsCommand(factory), checkCommand(factory))
	return []*cobra.Command{cmd}
}
