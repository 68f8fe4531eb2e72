// Package module is the contract between keelson and its modules.
//
// A module is one value, made by New from a Spec. The configuration file, the daemon
// and the commands are all derived from the list of those values in main.go.
package module

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"go.uber.org/fx"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

// Spec is all that keelson knows about a module. S is a struct that holds its section
// of the configuration file, except the key "enabled". Only Name is required.
type Spec[S any] struct {
	// Name is the key in the file and the value for --modules. keelson-NAME is the module's
	// field owner, the source of its Events and the name of its webhook configurations.
	Name string
	// Defaults returns the settings before the file is read.
	Defaults func() S
	// Validate returns every error in the settings. The path is that of the section.
	Validate func(S, *field.Path) field.ErrorList

	// AddToScheme adds the API types that client-go lacks, for the daemon and for the commands.
	AddToScheme func(*runtime.Scheme) error
	// Cache says which objects the shared cache may leave out or trim.
	Cache func(S) informers.Needs
	// Permissions are what the module needs in every namespace. It is degraded while it lacks one.
	Permissions func(S) []rbacv1.PolicyRule
	// Webhooks says that Daemon registers admission webhooks.
	Webhooks bool
	// Daemon runs only while the module is enabled. Its constructors can ask for S, and for what platform/scope.go lists.
	Daemon fx.Option

	// Commands returns the module's own commands.
	Commands func(*kubeflags.Factory) []*cobra.Command
	// Status and Preflight add the module's lines to those commands. The first line sums up.
	Status, Preflight func(context.Context, Cluster, S, *Findings) error
	// WhileOff takes their place while the module is switched off. It reports what still needs the module.
	WhileOff func(context.Context, Cluster, S, *Findings) error
	// DescribeNode adds the module's lines to "keelson nodes describe", if it has any.
	DescribeNode func(context.Context, Cluster, S, Node, *Findings) error
	// PlanDrain adds what a drain of some nodes would do. It is called even while the module is off.
	PlanDrain func(context.Context, Cluster, S, *Drain) error
	// Uninstall plans the removal of what the module has put on other people's objects.
	Uninstall func(context.Context, Cluster, S, *Plan) error
}

// Module is a Spec whose settings' type is hidden, so that different modules fit in one list.
type Module interface {
	Name() string
	Section() config.Section
	AddToScheme(*runtime.Scheme) error
	CacheNeeds(*config.Configuration) informers.Needs
	Permissions(*config.Configuration) []rbacv1.PolicyRule
	Daemon(*config.Configuration) fx.Option
	Commands(*kubeflags.Factory) []*cobra.Command
	Status(context.Context, Cluster, *Findings) error
	Preflight(context.Context, Cluster, *Findings) error
	WhileOff(context.Context, Cluster, *Findings) error
	DescribeNode(context.Context, Cluster, Node, *Findings) error
	PlanDrain(context.Context, Cluster, *Drain) error
	Uninstall(context.Context, Cluster, *Plan) error
}

// New returns the module that a Spec describes.
func New[S any](spec Spec[S]) Module { return specModule[S]{spec: spec} }

// List is the modules of one build of keelson, in the order in which reports show them.
type List []Module

// DefaultConfig is the configuration that applies when there is no file.
func (l List) DefaultConfig() *config.Configuration {
	var sections []config.Section
	for _, m := range l {
		sections = append(sections, m.Section())
	}
	return config.Default(sections...)
}

// Enabled returns the modules that the configuration switches on.
func (l List) Enabled(cfg *config.Configuration) List {
	return slices.DeleteFunc(slices.Clone(l), func(m Module) bool { return !cfg.Modules.IsEnabled(m.Name()) })
}

// AddToScheme adds client-go's types and those of each module.
func (l List) AddToScheme(scheme *runtime.Scheme) error {
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme)
	for _, m := range l {
		builder.Register(m.AddToScheme)
	}
	return builder.AddToScheme(scheme)
}

// CacheNeeds returns what each module asks of the cache.
func (l List) CacheNeeds(cfg *config.Configuration) []informers.Needs {
	var needs []informers.Needs
	for _, m := range l {
		needs = append(needs, m.CacheNeeds(cfg))
	}
	return needs
}
