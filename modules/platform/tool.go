package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson-io/keelson/config"
)

// Tool is what the commands for people have in common: kubectl's flags, and more.
type Tool struct {
	Output                      Format
	kubectl                     *genericclioptions.ConfigFlags
	flags                       *pflag.FlagSet
	configPath, daemonNamespace string
}

// NewTool adds the flags to a command.
func NewTool(cmd *cobra.Command) *Tool {
	t := &Tool{kubectl: genericclioptions.NewConfigFlags(true), flags: cmd.PersistentFlags()}
	t.kubectl.AddFlags(cmd.PersistentFlags())
	t.Output.Bind(cmd)
	cmd.PersistentFlags().StringVar(&t.configPath, "config", "", "keelson's configuration file (default: the one installed in the cluster)")
	cmd.PersistentFlags().StringVar(&t.daemonNamespace, "keelson-namespace", config.Default().Namespace, "namespace that keelson is installed in")
	return t
}

// Namespace is the one that kubectl would use.
func (t *Tool) Namespace() (string, error) {
	namespace, _, err := t.kubectl.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// RESTConfig is the user's own connection.
func (t *Tool) RESTConfig() (*rest.Config, error) { return t.kubectl.ToRESTConfig() }

// Client connects with the user's own credentials.
func (t *Tool) Client(types ...func(*runtime.Scheme) error) (client.Client, error) {
	ctrllog.SetLogger(logr.Discard())
	restConfig, err := t.RESTConfig()
	if err != nil {
		return nil, err
	}
	restConfig.QPS = -1
	scheme, builder := runtime.NewScheme(), runtime.NewSchemeBuilder(append(types, clientgoscheme.AddToScheme)...)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return client.New(restConfig, client.Options{Scheme: scheme})
}

// Names completes a command's first argument with the names of a kind's objects.
func (t *Tool) Names(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind)
		c, clientErr := t.Client()
		if namespace, err := t.Namespace(); len(args) == 0 && err == nil && clientErr == nil && c.List(cmd.Context(), list, client.InNamespace(namespace)) == nil {
			for _, item := range list.Items {
				names = append(names, item.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// installedFault comes with a configuration. It must not keep anyone from looking at keelson, or from removing it.
type installedFault struct{ error }

// Config is the file that the user names, else the installed one, else the defaults.
func (t *Tool) Config(ctx context.Context, c client.Reader, checks ...config.Check) (*config.Configuration, error) {
	if t.configPath != "" {
		return config.Load(t.configPath, checks...)
	}
	var installed corev1.ConfigMap
	key := client.ObjectKey{Namespace: t.daemonNamespace, Name: Name}
	if err := c.Get(ctx, key, &installed); apierrors.IsNotFound(err) {
		return config.Default(), nil
	} else if err != nil {
		return nil, fmt.Errorf("read ConfigMap %s: %w", key, err)
	}
	cfg, err := config.Parse([]byte(installed.Data["config.yaml"]), checks...)
	if err != nil {
		return cmp.Or(cfg, config.Default()), installedFault{fmt.Errorf("ConfigMap %s: %w", key, err)}
	}
	return cfg, nil
}

// Inspect connects with the modules' types, and reads the configuration.
func (t *Tool) Inspect(ctx context.Context, modules []Operations, checks ...config.Check) (in Inspection, err error) {
	var types []func(*runtime.Scheme) error
	for _, module := range modules {
		types = append(types, module.Types)
	}
	if in.Client, err = t.Client(types...); err != nil {
		return in, err
	}
	if in.Discovery, err = t.kubectl.ToDiscoveryClient(); err != nil {
		return in, err
	}
	in.Config, err = t.Config(ctx, in, checks...)
	if fault, ok := errors.AsType[installedFault](err); ok {
		in.ConfigFault = fault
	} else if err != nil {
		return in, err
	}
	if t.configPath == "" || t.flags.Changed("keelson-namespace") {
		in.Config.Namespace = t.daemonNamespace
	}
	return in, nil
}
