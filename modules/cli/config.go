package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
)

func configCommand(modules module.List) *cobra.Command {
	validate := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a configuration file, or the key config of a Helm values file",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return errors.New("the file name is empty")
			}
			if err := config.Check(args[0], modules.DefaultConfig()); err != nil {
				return err
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), args[0], "is valid")
			return err
		},
	}
	schema := &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of the configuration file, for an editor",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return kubeflags.Print("json", cmd.OutOrStdout(), config.SchemaOf(modules.DefaultConfig()), nil)
		},
	}
	source := configSource{modules: modules}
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
	cmd.AddCommand(validate, show, schema)
	return cmd
}

func selectModules(cfg *config.Configuration, list string) error {
	if err := cfg.Modules.Select(list); err != nil {
		return fmt.Errorf("--modules: %w", err)
	}
	return nil
}

// configSource is the file, and the flags that override it.
type configSource struct {
	modules module.List

	path, selection                               string
	metricsAddress, healthAddress, webhookAddress string
	secureMetrics                                 bool
}

func (s *configSource) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.path, "config", "", "configuration file")
	flags.StringVar(&s.selection, "modules", "", `modules to run, such as "shuffle,ray" or "*,-ray" (default: as in the file)`)
	flags.StringVar(&s.metricsAddress, "metrics-bind-address", "", "address of /metrics, or 0 for off (default :8080)")
	flags.BoolVar(&s.secureMetrics, "metrics-secure", true, "serve /metrics over TLS, to callers that Kubernetes authorizes")
	flags.StringVar(&s.healthAddress, "health-probe-bind-address", "", "address of /healthz and /readyz, or 0 for off (default :8081)")
	flags.StringVar(&s.webhookAddress, "webhook-bind-address", "", "address of the admission webhooks (default :9443)")
	completeModules(cmd, s.modules)
}

func (s *configSource) load(flags *pflag.FlagSet) (*config.Configuration, error) {
	cfg := s.modules.DefaultConfig()
	if err := config.Load(s.path, cfg); err != nil {
		return nil, err
	}
	if flags.Changed("modules") {
		if err := selectModules(cfg, s.selection); err != nil {
			return nil, err
		}
	}
	if flags.Changed("metrics-secure") {
		cfg.Metrics.Secure = s.secureMetrics
	}
	cfg.Metrics.BindAddress = cmp.Or(s.metricsAddress, cfg.Metrics.BindAddress)
	cfg.Health.BindAddress = cmp.Or(s.healthAddress, cfg.Health.BindAddress)
	cfg.Webhook.BindAddress = cmp.Or(s.webhookAddress, cfg.Webhook.BindAddress)
	return cfg, config.Report(cfg.Validate())
}
