package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/config"
)

// AdaptToName lets the binary serve as kubectl's plugin, and as that plugin's completer.
func AdaptToName(root *cobra.Command, argv []string) {
	switch filepath.Base(argv[0]) {
	case "kubectl-keelson":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl keelson"}
	case "kubectl_complete-keelson":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, argv[1:]...))
	}
}

func completeModules(cmd *cobra.Command) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("modules", cobra.FixedCompletions(config.Default().Modules.Names(), cobra.ShellCompDirectiveNoFileComp)))
}
