// Package lifecycle taints a node, and later evicts from it, when one of the
// node's agents fails.
package lifecycle

import (
	"errors"
	"maps"
	"slices"

	"go.uber.org/fx"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/permissions"
)

const moduleName = "lifecycle"

// Module returns the module.
func Module() module.Module {
	return module.New(module.Spec[settings.Lifecycle]{
		Name:        moduleName,
		Defaults:    settings.Default,
		Validate:    validate,
		AddToScheme: nodes.AddToScheme,
		Permissions: neededPermissions,
		Daemon: fx.Options(
			nodes.Module(),
			fx.Provide(fx.Private, NewHandlers, nodes.CustomNodeResources, newAgents, newReporter, newProbes, newEvictor, newTainter, newHealthController),
			fx.Invoke((*healthController).register, registerOwners),
		),
		Commands:  commands,
		Status:    status,
		Preflight: status,
		Uninstall: uninstall,
	})
}

// neededPermissions is the ClusterRole keelson-lifecycle, where the chart says what each rule is for.
func neededPermissions(settings.Lifecycle) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		permissions.Rule("", "nodes", "get list watch patch"),
		permissions.Rule("", "nodes/finalizers", "update"),
		permissions.Rule("", "pods", "list watch"),
		permissions.Rule("", "pods/eviction", "create"),
		permissions.Rule("apps", "daemonsets", "list watch"),
		permissions.Rule("node.katalyst.kubewharf.io", "customnoderesources", "list watch create patch delete"),
		permissions.Rule("config.katalyst.kubewharf.io", "customnodeconfigs", "list watch create patch delete"),
	}
}

// validate also refuses handlers that do not exist, and settings that a handler cannot use.
func validate(cfg settings.Lifecycle, section *field.Path) field.ErrorList {
	errs := cfg.Validate(section)
	known := NewHandlers().GetRegisterAgentHandlerFuncs()
	for i, a := range cfg.Agents {
		path := section.Child("agents").Index(i)
		if known[a.Handler] == nil {
			errs = append(errs, field.NotSupported(path.Child("handler"), a.Handler, slices.Sorted(maps.Keys(known))))
			continue
		}
		_, err := known[a.Handler](a)
		if fault, ok := errors.AsType[*field.Error](err); ok {
			fault.Field = path.Child(fault.Field).String()
			errs = append(errs, fault)
		}
	}
	return errs
}
