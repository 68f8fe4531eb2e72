// Package shuffle runs Apache Uniffle, and lets no server go while it holds an app's data.
package shuffle

import (
	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/platform"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// Module wires the reconciler and the webhooks. Disabled, it starts no watch.
func Module(cfg config.Shuffle) fx.Option {
	if !cfg.Enabled {
		return fx.Options()
	}
	return fx.Module("shuffle",
		platform.Require(platform.Needs{Types: v1alpha1.AddToScheme, WholePod: func(pod *corev1.Pod) bool { return len(serviceOf(pod)) > 0 }}),
		fx.Provide(fx.Private, uniffle.NewClient, newUpstream, newMetrics, newReconciler, newGuard),
		fx.Invoke((*reconciler).register, registerWebhooks),
	)
}
