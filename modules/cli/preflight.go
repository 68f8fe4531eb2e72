package cli

import (
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/keelson-io/keelson/modules/platform"
)

// Preflight is "keelson preflight".
func Preflight(modules []platform.Operations) *cobra.Command {
	cmd := &cobra.Command{
		Use: "preflight", Short: "Say what installing keelson would change or break on this cluster", Args: cobra.NoArgs,
		Long: "Say what installing keelson would change or break on this cluster. It changes nothing.\nLines marked ! need attention first, and make the command exit with 1.",
	}
	tool := platform.NewTool(cmd)
	selection := cmd.Flags().String("modules", "", `modules to check, such as "shuffle,ray" or "*,-ray" (default: as in the configuration)`)
	completeModules(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		in, err := tool.Inspect(cmd.Context(), modules, checks()...)
		if err == nil && cmd.Flags().Changed("modules") {
			err = selectModules(in.Config, *selection)
		}
		if err != nil {
			return err
		}
		server, err := platform.ServerVersion(in.Discovery)
		if err != nil {
			return err
		}
		sections := []section{checkVersion(server)}
		sections[0].alertConfig(in)
		for _, module := range modules {
			s := section{Name: module.Module, State: stateOff}
			if slices.Contains(in.Config.Modules.Enabled(), module.Module) {
				s.State = stateOK
				s.examine(cmd.Context(), in, module.Preflight)
			}
			sections = append(sections, s)
		}
		return printReport(cmd, tool.Output, sections)
	}
	return cmd
}

func checkVersion(server *version.Version) section {
	s := section{Name: "cluster", State: stateOK}
	switch {
	case server.LessThan(version.MustParseMajorMinor(platform.OldestKubernetes)):
		s.Findings.Alertf("Kubernetes %s is too old; keelson needs %s or later", server, platform.OldestKubernetes)
	case server.GreaterThan(version.MustParseMajorMinor(platform.NewestKubernetes)):
		s.Findings.Alertf("Kubernetes %s is newer than %s, whose scheduler and kubelet keelson follows", server, platform.NewestKubernetes)
	default:
		s.Findings.Notef("Kubernetes %s is supported", server)
	}
	return s
}
