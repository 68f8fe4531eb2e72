// Package kubeflags gives a command kubectl's flags, and the connection and configuration that they name.
package kubeflags

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/platform/lenient"
	"github.com/keelson-io/keelson/modules/platform/self"
)

// Factory knows the configuration and the API types of all modules.
type Factory struct {
	DefaultConfig func() *config.Configuration
	AddToScheme   func(*runtime.Scheme) error
	// RefuseDataLoss fails if some module would lose data through the removal of a node that has not been drained.
	RefuseDataLoss func(context.Context, *Flags, *corev1.Node) error
}

// Flags are the flags of one command and its subcommands.
type Flags struct {
	Output Format

	factory          *Factory
	kubectl          *genericclioptions.ConfigFlags
	set              *pflag.FlagSet
	configPath       string
	keelsonNamespace string
}

// Bind adds the flags to a command.
func (f *Factory) Bind(cmd *cobra.Command) *Flags {
	flags := &Flags{factory: f, kubectl: genericclioptions.NewConfigFlags(true), set: cmd.PersistentFlags()}
	flags.kubectl.AddFlags(flags.set)
	flags.Output.Bind(cmd)
	flags.set.StringVar(&flags.configPath, "config", "", "keelson's configuration file (default: the one installed in the cluster)")
	flags.set.StringVar(&flags.keelsonNamespace, "keelson-namespace", config.Default().Namespace, "namespace that keelson is installed in")
	return flags
}

// Namespace is the one that kubectl would use.
func (f *Flags) Namespace() (string, error) {
	namespace, _, err := f.kubectl.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// RESTConfig is the user's own connection.
func (f *Flags) RESTConfig() (*rest.Config, error) {
	restConfig, err := f.kubectl.ToRESTConfig()
	// With no kubeconfig, kubectl's libraries turn to this address.
	if err == nil && restConfig.Host == clientcmd.ClusterDefaults.Server && *f.kubectl.APIServer == "" {
		if loaded, _ := f.kubectl.ToRawKubeConfigLoader().RawConfig(); loaded.CurrentContext == "" && *f.kubectl.Context == "" {
			return nil, errors.New("there is no kubeconfig with a current context; set $KUBECONFIG, or pass --kubeconfig or --context")
		}
	}
	if err != nil {
		return nil, err
	}
	restConfig.QPS = -1
	return restConfig, nil
}

// Mapper resolves the names that users give to kinds.
func (f *Flags) Mapper() (meta.RESTMapper, error) { return f.kubectl.ToRESTMapper() }

// Discovery connects with the user's own credentials.
func (f *Flags) Discovery() (discovery.DiscoveryInterface, error) {
	return f.kubectl.ToDiscoveryClient()
}

// Client connects with the user's own credentials. It knows the types of every module, and decodes custom resources leniently.
func (f *Flags) Client() (client.Client, error) {
	ctrllog.SetLogger(logr.Discard())
	restConfig, err := f.RESTConfig()
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := f.factory.AddToScheme(scheme); err != nil {
		return nil, err
	}
	c, err := client.New(restConfig, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	return lenient.Client(c), nil
}

// Names completes a command's first argument with the names of a kind's objects.
func (f *Flags) Names(listKind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		// A shell has nowhere to show an error.
		names, _ := f.listNames(cmd.Context(), listKind)
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (f *Flags) listNames(ctx context.Context, listKind schema.GroupVersionKind) ([]string, error) {
	c, err := f.Client()
	if err != nil {
		return nil, err
	}
	namespace, err := f.Namespace()
	if err != nil {
		return nil, err
	}
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(listKind)
	if err := c.List(ctx, list, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, nil
}

// InstalledConfigError says that the configuration in the cluster is invalid.
type InstalledConfigError struct{ error }

// Config returns the file that the user names, or else the installed configuration, or else the defaults.
// With an error, it returns the defaults and whatever could be read over them.
func (f *Flags) Config(ctx context.Context, c client.Reader) (*config.Configuration, error) {
	cfg := f.factory.DefaultConfig()
	var err error
	if f.configPath != "" {
		err = config.Load(f.configPath, cfg)
	} else {
		err = f.loadInstalled(ctx, c, cfg)
	}
	if f.configPath == "" || f.set.Changed("keelson-namespace") {
		cfg.Namespace = f.keelsonNamespace
	}
	return cfg, err
}

func (f *Flags) loadInstalled(ctx context.Context, c client.Reader, cfg *config.Configuration) error {
	var installed corev1.ConfigMap
	key := client.ObjectKey{Namespace: f.keelsonNamespace, Name: self.Name}
	err := c.Get(ctx, key, &installed)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read ConfigMap %s: %w", key, err)
	}
	if err := config.Parse([]byte(installed.Data["config.yaml"]), cfg); err != nil {
		return &InstalledConfigError{fmt.Errorf("ConfigMap %s: %w", key, err)}
	}
	return nil
}
