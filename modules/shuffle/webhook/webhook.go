// Package webhook has the module's two admission webhooks. One validates a RemoteShuffleService. The other guards
// shuffle servers against deletion and eviction until they are drained.
package webhook

import (
	"time"

	"go.uber.org/fx"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/webhooks"
)

// cacheTimeout leaves time for live reads while the cache is still filling.
const cacheTimeout = time.Second

// Module wires the webhooks.
func Module() fx.Option {
	return fx.Options(fx.Provide(fx.Private, newGuard, newSpecValidator), fx.Invoke(register))
}

func register(registry webhooks.Registry, view *informers.View, g *guard, v *specValidator) error {
	registry.Register("/validate-shuffle-server", &admission.Webhook{Handler: g})
	registry.Register("/validate-remoteshuffleservice", &admission.Webhook{Handler: v})
	return indexNominatedPods(view)
}
