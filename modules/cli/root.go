// Package cli is keelson's command line: the commands that span modules, and each module's own. It knows no module by name.
package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
)

// Main runs the command that the process's arguments name, and returns the exit code.
func Main(modules module.List) int {
	root := Root(modules)
	switch filepath.Base(os.Args[0]) {
	case "kubectl-keelson":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl keelson"}
	case "kubectl_complete-keelson":
		// kubectl calls a program of this name to complete the plugin's arguments.
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	if err := root.ExecuteContext(signals.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "keelson:", err)
		return 1
	}
	return 0
}

// Root returns the command "keelson" for a list of modules.
func Root(modules module.List) *cobra.Command {
	root := &cobra.Command{
		Use:           "keelson",
		Short:         "Uniffle, NUMA scheduling, node lifecycle and secure Ray in one daemon",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	factory := &kubeflags.Factory{DefaultConfig: modules.DefaultConfig, AddToScheme: modules.AddToScheme}
	factory.RefuseDataLoss = func(ctx context.Context, flags *kubeflags.Flags, node *corev1.Node) error {
		return refuseDataLoss(ctx, modules, flags, node)
	}
	root.AddCommand(
		runCommand(modules),
		configCommand(modules),
		statusCommand(modules, factory),
		preflightCommand(modules, factory),
		uninstallCommand(modules, factory),
		versionCommand(),
	)
	for _, m := range modules {
		root.AddCommand(m.Commands(factory)...)
	}
	if nodes, _, err := root.Find([]string{"nodes"}); err == nil {
		nodes.AddCommand(describeCommand(modules, factory), planDrainCommand(modules, factory))
	}
	return root
}

func completeModules(cmd *cobra.Command, modules module.List) {
	names := modules.DefaultConfig().Modules.Names()
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("modules", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
}
