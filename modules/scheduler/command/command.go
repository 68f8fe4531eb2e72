// Package command has the commands explain, capacity, topology and report, and the scheduler's part in the commands that span modules.
package command

import (
	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
)

// All returns the scheduler's own commands.
func All(factory *kubeflags.Factory) []*cobra.Command {
	return []*cobra.Command{explainCommand(factory), capacityCommand(factory), topologyCommand(factory), reportCommand()}
}
