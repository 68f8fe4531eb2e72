// Package lifecycle taints a node, and later evicts from it, when one of the
// node's agents fails.
package lifecycle

import (
	"maps"
	"slices"

	"go.uber.org/fx"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform"
)

// Module wires agent health and CustomNodeResource ownership. Disabled, it starts no watch.
func Module(cfg config.Lifecycle) fx.Option {
	if !cfg.Enabled {
		return fx.Options()
	}
	return fx.Module("lifecycle",
		platform.Require(platform.Needs{Types: nodes.AddToScheme}),
		fx.Supply(fx.Private, cfg),
		fx.Provide(fx.Private, NewHandlers, nodes.CustomNodeResources, newAgents, newMetrics, newEvictor, newHealthController),
		fx.Invoke((*healthController).register, registerOwner),
	)
}

// Check refuses handlers that do not exist.
func Check(cfg *config.Configuration) (errs field.ErrorList) {
	known := NewHandlers().GetRegisterAgentHandlerFuncs()
	for i, a := range cfg.Modules.Lifecycle.Agents {
		if known[a.Handler] == nil {
			path := field.NewPath("modules", "lifecycle", "agents").Index(i).Child("handler")
			errs = append(errs, field.NotSupported(path, a.Handler, slices.Sorted(maps.Keys(known))))
		}
	}
	return errs
}
