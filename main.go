// Command keelson is one Kubernetes daemon for clusters that run Spark, Ray and
// latency-sensitive pods.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/fx"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/platform"
	"github.com/keelson-io/keelson/modules/ray"
	"github.com/keelson-io/keelson/modules/scheduler"
	"github.com/keelson-io/keelson/modules/shuffle"
)

func modules(cfg *config.Configuration) fx.Option {
	return fx.Options(
		platform.Module(cfg),
		shuffle.Module(cfg.Modules.Shuffle),
		scheduler.Module(cfg.Modules.Scheduler),
		lifecycle.Module(cfg.Modules.Lifecycle),
		ray.Module(cfg.Modules.Ray),
	)
}

func main() {
	root := &cobra.Command{
		Use:           "keelson",
		Short:         "Uniffle, NUMA scheduling, node lifecycle and secure Ray in one daemon",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	operations := []platform.Operations{shuffle.Operations(), scheduler.Operations(), lifecycle.Operations(), ray.Operations()}
	root.AddCommand(cli.Run(modules), cli.Config(), cli.Nodes(), cli.Version(), ray.Command())
	root.AddCommand(cli.Status(operations), cli.Preflight(operations), cli.Uninstall(operations))
	root.AddCommand(scheduler.Commands()...)
	cli.AdaptToName(root, os.Args)
	if err := root.ExecuteContext(signals.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "keelson:", err)
		os.Exit(1)
	}
}
