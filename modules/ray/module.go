// Package ray makes RayClusters secure by default: token auth and mTLS by
// webhook, and by reconciler a CA, NetworkPolicies and what is published.
package ray

import (
	routev1 "github.com/openshift/api/route/v1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/permissions"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// KubeRayConfiguration is the module's section of the configuration.
type KubeRayConfiguration = settings.KubeRayConfiguration

const moduleName = "ray"

// Module returns the module.
func Module() module.Module {
	return module.New(module.Spec[KubeRayConfiguration]{
		Name:        moduleName,
		Defaults:    settings.Default,
		Validate:    KubeRayConfiguration.Validate,
		AddToScheme: addToScheme,
		Cache:       cacheNeeds,
		Permissions: neededPermissions,
		Webhooks:    true,
		Daemon: fx.Options(
			fx.Provide(fx.Private, func(cfg KubeRayConfiguration) *KubeRayConfiguration { return &cfg }, newReconciler),
			fx.Invoke(SetupRayClusterWebhookWithManager, (*RayClusterReconciler).SetupWithManager, registerMetrics),
		),
		Commands:  commands,
		Status:    status,
		Preflight: preflight,
		Uninstall: uninstall,
	})
}

func addToScheme(scheme *runtime.Scheme) error {
	builder := runtime.NewSchemeBuilder(rayv1.AddToScheme, routev1.Install, apiextensionsv1.AddToScheme)
	return builder.AddToScheme(scheme)
}

func cacheNeeds(KubeRayConfiguration) informers.Needs {
	return informers.Needs{
		Owned: []client.Object{
			&corev1.Secret{}, &networkingv1.Ingress{},
			&corev1.Service{}, &corev1.ServiceAccount{}, &routev1.Route{}, &rbacv1.ClusterRoleBinding{},
		},
		// What our policies may allow depends on everyone else's.
		All: []client.Object{&networkingv1.NetworkPolicy{}},
	}
}

// neededPermissions is the ClusterRole keelson-ray, where the chart says what each rule is for.
func neededPermissions(KubeRayConfiguration) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		permissions.Rule("ray.io", "rayclusters", "get list watch patch"),
		permissions.Rule("ray.io", "rayclusters/finalizers", "update"),
		permissions.Rule("ray.io", "rayjobs", "list watch"),
		permissions.Rule("", "pods limitranges", "list watch"),
		permissions.Rule("authorization.k8s.io", "subjectaccessreviews", "create"),
		permissions.Rule("apiextensions.k8s.io", "customresourcedefinitions", "get", "rayclusters.ray.io"),
		permissions.Rule("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "list watch"),
		permissions.Rule("", "secrets", "get list watch create update"),
		permissions.Rule("networking.k8s.io", "networkpolicies ingresses", "get list watch create patch delete"),
	}
}
