package module

import (
	"context"

	"github.com/spf13/cobra"
	"go.uber.org/fx"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

// specModule passes each function of a Spec the module's own settings, and does nothing for one that is not set.
type specModule[S any] struct{ spec Spec[S] }

func (m specModule[S]) Name() string { return m.spec.Name }

func (m specModule[S]) settings(cfg *config.Configuration) S {
	return config.Settings[S](cfg, m.spec.Name)
}

func (m specModule[S]) Section() config.Section {
	var defaults S
	if m.spec.Defaults != nil {
		defaults = m.spec.Defaults()
	}
	section := config.NewSection(m.spec.Name, defaults, m.validate)
	section.Webhooks = m.spec.Webhooks
	return section
}

func (m specModule[S]) validate(settings S, path *field.Path) field.ErrorList {
	if m.spec.Validate == nil {
		return nil
	}
	return m.spec.Validate(settings, path)
}

func (m specModule[S]) AddToScheme(scheme *runtime.Scheme) error {
	if m.spec.AddToScheme == nil {
		return nil
	}
	return m.spec.AddToScheme(scheme)
}

func (m specModule[S]) CacheNeeds(cfg *config.Configuration) informers.Needs {
	if m.spec.Cache == nil {
		return informers.Needs{}
	}
	return m.spec.Cache(m.settings(cfg))
}

func (m specModule[S]) Permissions(cfg *config.Configuration) []rbacv1.PolicyRule {
	if m.spec.Permissions == nil {
		return nil
	}
	return m.spec.Permissions(m.settings(cfg))
}

func (m specModule[S]) Daemon(cfg *config.Configuration) fx.Option {
	if m.spec.Daemon == nil {
		return fx.Options()
	}
	return fx.Options(fx.Supply(fx.Private, m.settings(cfg)), m.spec.Daemon)
}

func (m specModule[S]) Commands(flags *kubeflags.Factory) []*cobra.Command {
	if m.spec.Commands == nil {
		return nil
	}
	return m.spec.Commands(flags)
}

func (m specModule[S]) Status(ctx context.Context, cluster Cluster, findings *Findings) error {
	if m.spec.Status == nil {
		return nil
	}
	return m.spec.Status(ctx, cluster, m.settings(cluster.Config), findings)
}

func (m specModule[S]) Preflight(ctx context.Context, cluster Cluster, findings *Findings) error {
	if m.spec.Preflight == nil {
		return nil
	}
	return m.spec.Preflight(ctx, cluster, m.settings(cluster.Config), findings)
}

func (m specModule[S]) WhileOff(ctx context.Context, cluster Cluster, findings *Findings) error {
	if m.spec.WhileOff == nil {
		return nil
	}
	return m.spec.WhileOff(ctx, cluster, m.settings(cluster.Config), findings)
}

func (m specModule[S]) DescribeNode(ctx context.Context, cluster Cluster, node Node, findings *Findings) error {
	if m.spec.DescribeNode == nil {
		return nil
	}
	return m.spec.DescribeNode(ctx, cluster, m.settings(cluster.Config), node, findings)
}

func (m specModule[S]) PlanDrain(ctx context.Context, cluster Cluster, drain *Drain) error {
	if m.spec.PlanDrain == nil {
		return nil
	}
	return m.spec.PlanDrain(ctx, cluster, m.settings(cluster.Config), drain)
}

func (m specModule[S]) Uninstall(ctx context.Context, cluster Cluster, plan *Plan) error {
	if m.spec.Uninstall == nil {
		return nil
	}
	return m.spec.Uninstall(ctx, cluster, m.settings(cluster.Config), plan)
}
