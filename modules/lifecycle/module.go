// Package lifecycle taints a node, and later evicts from it, when one of the
// node's agents fails.
package lifecycle

import (
	"errors"
	"maps"
	"slices"

	"go.uber.org/fx"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform"
)

// Module wires agent health, and the ownership of Katalyst's per-node objects.
// Disabled, it starts no watch.
func Module(cfg config.Lifecycle) fx.Option {
	if !cfg.Enabled {
		return fx.Options()
	}
	return fx.Module("lifecycle",
		nodes.Module(),
		platform.Require(platform.Needs{Types: nodes.AddToScheme}),
		fx.Supply(fx.Private, cfg),
		fx.Provide(fx.Private, NewHandlers, nodes.CustomNodeResources, newAgents, newReporter, newProbes, newEvictor, newTainter, newHealthController),
		fx.Invoke((*healthController).register, registerOwners),
	)
}

// Check refuses handlers that do not exist, and settings that a handler cannot use.
func Check(cfg *config.Configuration) (errs field.ErrorList) {
	known := NewHandlers().GetRegisterAgentHandlerFuncs()
	for i, a := range cfg.Modules.Lifecycle.Agents {
		path := field.NewPath("modules", "lifecycle", "agents").Index(i)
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
