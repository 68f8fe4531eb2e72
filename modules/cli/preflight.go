package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/kubeversion"
)

func preflightCommand(modules module.List, factory *kubeflags.Factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preflight",
		Short: "Say what installing keelson would change or break on this cluster",
		Long: "Say what installing keelson would change or break on this cluster. It changes nothing.\n" +
			"Lines marked ! need attention first, and make the command exit with 1.",
		Args: cobra.NoArgs,
	}
	flags := factory.Bind(cmd)
	selection := cmd.Flags().String("modules", "", `modules to check, such as "shuffle,ray" or "*,-ray" (default: as in the configuration)`)
	completeModules(cmd, modules)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := module.Connect(cmd.Context(), flags)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("modules") {
			if err := selectModules(cluster.Config, *selection); err != nil {
				return err
			}
		}
		server, err := kubeversion.OfServer(cluster.Discovery)
		if err != nil {
			return err
		}
		sections := []section{checkVersion(server)}
		sections[0].alertConfig(cluster)
		for _, m := range modules {
			s := section{Name: m.Name(), State: stateOff}
			if cluster.Config.Modules.IsEnabled(m.Name()) {
				s.State = stateOK
				s.examine(cmd.Context(), cluster, m.Preflight)
			} else if !cmd.Flags().Changed("modules") {
				s.examine(cmd.Context(), cluster, m.WhileOff)
			}
			sections = append(sections, s)
		}
		return printReport(cmd, flags.Output, sections)
	}
	return cmd
}

func checkVersion(server *version.Version) section {
	s := section{Name: "cluster", State: stateOK}
	switch {
	case server.LessThan(version.MustParseMajorMinor(kubeversion.Oldest)):
		s.Findings.Alertf("Kubernetes %s is too old; keelson needs %s or later", server, kubeversion.Oldest)
	case server.GreaterThan(version.MustParseMajorMinor(kubeversion.Newest)):
		s.Findings.Alertf("Kubernetes %s is newer than %s, whose scheduler and kubelet keelson follows", server, kubeversion.Newest)
	default:
		s.Findings.Notef("Kubernetes %s is supported", server)
	}
	return s
}
