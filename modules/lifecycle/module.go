// Package lifecycle taints a node, and later evicts from it, when one of the
// node's agents fails.
//
// Package health decides, with advice from each agent's handler. Package controller carries
// the decisions out, and package command shows them. Package nodeobjects has a separate job:
// it gives each Node its Katalyst objects.
package lifecycle

import (
	"go.uber.org/fx"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/modules/lifecycle/command"
	"github.com/keelson-io/keelson/modules/lifecycle/controller"
	"github.com/keelson-io/keelson/modules/lifecycle/handler"
	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/nodeobjects"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/permissions"
)

// These are the keys that users and other tools see on a Node.
const (
	TaintKey         = handler.TaintKey
	HealthAnnotation = health.Annotation
	OptOutLabel      = health.OptOutLabel
)

// Module returns the module.
func Module() module.Module {
	return module.New(module.Spec[settings.Lifecycle]{
		Name:        settings.Name,
		Defaults:    settings.Default,
		Validate:    validate,
		AddToScheme: nodes.AddToScheme,
		Permissions: neededPermissions,
		Daemon: fx.Options(
			nodes.Module(),
			fx.Provide(fx.Private, nodes.CustomNodeResources),
			controller.Module(),
			nodeobjects.Module(),
		),
		Commands:     command.All,
		Status:       command.Status,
		Preflight:    command.Status,
		DescribeNode: command.DescribeNode,
		Uninstall:    command.Uninstall,
	})
}

// neededPermissions is the ClusterRole keelson-lifecycle, where the chart says what each rule is for.
func neededPermissions(settings.Lifecycle) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		permissions.Rule("", "nodes", "get list watch patch"),
		permissions.Rule("", "nodes/status", "patch"),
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
	handlers := handler.NewHandlers()
	for i, agent := range cfg.Agents {
		errs = append(errs, handlers.Validate(agent, section.Child("agents").Index(i))...)
	}
	return errs
}
