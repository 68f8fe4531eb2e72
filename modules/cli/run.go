// Package cli holds the commands that span modules.
package cli

import (
	"errors"
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
	"go.uber.org/dig"
	"go.uber.org/fx"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/platform"
)

// heapShare of the container's memory limit is for the Go runtime. The rest holds the program's code.
const heapShare = 0.8

// Run is the daemon, made of the given modules.
func Run(modules func(*config.Configuration) fx.Option) *cobra.Command {
	var source configSource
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
			log, err := platform.SetUpLogging(cfg.Log, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			// Outside a container there is no limit to read, which is no reason to stop.
			limit, err := memlimit.Set(memlimit.WithRatio(heapShare))
			log.V(1).Info("Set the memory limit", "bytes", limit, "problem", err)
			restConfig, err := connect(kubeconfig)
			if err != nil {
				return err
			}
			var mgr manager.Manager
			app := fx.New(fx.NopLogger, fx.Supply(restConfig, log), modules(cfg), fx.Populate(&mgr))
			if err := app.Err(); err != nil {
				return dig.RootCause(err)
			}
			log.Info("Starting", "version", platform.Version(), "modules", cfg.Modules.Enabled())
			return mgr.Start(cmd.Context())
		},
	}
	source.bind(cmd)
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	return cmd
}

func connect(kubeconfig string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	restConfig, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster to connect to: pass --kubeconfig, set KUBECONFIG, or run in a pod")
	}
	if err != nil {
		return nil, fmt.Errorf("load kubeconfig: %w", err)
	}
	restConfig.UserAgent = "keelson/" + platform.Version()
	return restConfig, nil
}
