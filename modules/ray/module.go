// Package ray makes RayClusters secure by default: token auth and mTLS by
// webhook, and by reconciler a CA, NetworkPolicies and what is published.
package ray

import (
	routev1 "github.com/openshift/api/route/v1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"go.uber.org/fx"
	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/platform"
)

// KubeRayConfiguration is the module's section of the configuration.
type KubeRayConfiguration = config.KubeRayConfiguration

// Module wires the webhook and the reconciler. Disabled, it starts no watch.
func Module(cfg KubeRayConfiguration) fx.Option {
	if !cfg.Enabled {
		return fx.Options()
	}
	return fx.Module("ray",
		platform.Require(platform.Needs{Types: rayv1.AddToScheme, Unfiltered: []client.Object{&networkingv1.NetworkPolicy{}}}),
		platform.Require(platform.Needs{Types: routev1.Install}),
		platform.Require(platform.Needs{Types: apiextensionsv1.AddToScheme}),
		fx.Supply(fx.Private, &cfg),
		fx.Provide(fx.Private, newReconciler),
		fx.Invoke(SetupRayClusterWebhookWithManager, (*RayClusterReconciler).SetupWithManager, registerMetrics),
	)
}
