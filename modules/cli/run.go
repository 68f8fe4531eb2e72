package cli

import (
	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform"
	"github.com/keelson-io/keelson/modules/platform/telemetry"
)

// heapShare of the container's memory limit is for the Go runtime. The rest holds the program's code.
const heapShare = 0.8

func runCommand(modules module.List) *cobra.Command {
	source := configSource{modules: modules}
	var kubeconfig string
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := source.load(cmd.Flags())
			if err != nil {
				return err
			}
			log, err := telemetry.SetUpLogging(cfg.Log, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			// Outside a container there is no limit to read, which is no reason to stop.
			limit, err := memlimit.Set(memlimit.WithRatio(heapShare))
			log.V(1).Info("Set the memory limit", "bytes", limit, "problem", err)
			restConfig, err := kubeflags.DaemonConnection(kubeconfig)
			if err != nil {
				return err
			}
			return platform.Run(cmd.Context(), cfg, modules, restConfig, log)
		},
	}
	source.bind(cmd)
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	return cmd
}
