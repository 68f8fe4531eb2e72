package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/scheduler"
)

// Config checks and prints configuration, with no cluster.
func Config() *cobra.Command {
	validate := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a configuration file",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return errors.New("the file name is empty")
			}
			if _, err := load(args[0]); err != nil {
				return err
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), args[0], "is valid")
			return err
		},
	}
	var source configSource
	show := &cobra.Command{
		Use:   "print",
		Short: "Print the effective configuration as YAML",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := source.load(cmd.Flags())
			if err != nil {
				return err
			}
			text, err := yaml.Marshal(cfg)
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
	source.bind(show)
	// Without Args and RunE, cobra answers a mistyped subcommand with success.
	cmd := &cobra.Command{
		Use: "config", Short: "Check or print configuration", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(validate, show)
	return cmd
}

func checks() []config.Check { return []config.Check{scheduler.Check, lifecycle.Check} }

func load(path string) (*config.Configuration, error) { return config.Load(path, checks()...) }

func selectModules(cfg *config.Configuration, list string) error {
	if err := cfg.Modules.Select(list); err != nil {
		return fmt.Errorf("--modules: %w", err)
	}
	return nil
}

// configSource is the file, and the flags that beat it.
type configSource struct {
	path, modules, metrics, health, webhook string
	secureMetrics                           bool
}

func (s *configSource) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.path, "config", "", "configuration file")
	flags.StringVar(&s.modules, "modules", "", `modules to run, such as "shuffle,ray" or "*,-ray" (default: as in the file)`)
	flags.StringVar(&s.metrics, "metrics-bind-address", "", "address of /metrics, or 0 for off (default :8080)")
	flags.BoolVar(&s.secureMetrics, "metrics-secure", true, "serve /metrics over TLS, to callers that Kubernetes authorizes")
	flags.StringVar(&s.health, "health-probe-bind-address", "", "address of /healthz and /readyz, or 0 for off (default :8081)")
	flags.StringVar(&s.webhook, "webhook-bind-address", "", "address of the admission webhooks (default :9443)")
	completeModules(cmd)
}

func (s *configSource) load(flags *pflag.FlagSet) (*config.Configuration, error) {
	cfg, err := load(s.path)
	if err != nil {
		return nil, err
	}
	if flags.Changed("modules") {
		if err := selectModules(cfg, s.modules); err != nil {
			return nil, err
		}
	}
	if flags.Changed("metrics-secure") {
		cfg.Metrics.Secure = s.secureMetrics
	}
	for listener, address := range map[*config.Listener]string{&cfg.Metrics.Listener: s.metrics, &cfg.Health: s.health, &cfg.Webhook.Listener: s.webhook} {
		if address != "" {
			listener.BindAddress = address
		}
	}
	return cfg, config.Report(cfg.Validate())
}
