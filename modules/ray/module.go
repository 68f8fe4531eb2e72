// Package ray makes RayClusters secure by default. A webhook adds token auth and mTLS to each new cluster, and a
// controller keeps the cluster's CA, its NetworkPolicies and what publishes it.
//
// The decisions are in profile and resources, which do no I/O. lookup reads from the API server for webhook,
// controller and command.
package ray

import (
	"errors"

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
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/permissions"
	"github.com/keelson-io/keelson/modules/platform/tasks"
	"github.com/keelson-io/keelson/modules/ray/command"
	"github.com/keelson-io/keelson/modules/ray/controller"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// Module returns the module.
func Module() module.Module {
	return module.New(module.Spec[settings.Config]{
		Name:        settings.ModuleName,
		Defaults:    settings.Default,
		Validate:    settings.Validate,
		AddToScheme: addToScheme,
		Cache:       cacheNeeds,
		Permissions: neededPermissions,
		Webhooks:    true,
		Daemon: fx.Options(
			fx.Provide(fx.Private, func(cfg settings.Config) *settings.Config { return &cfg }),
			fx.Provide(fx.Private, newOpenShiftDetector, newLookups),
			fx.Invoke(SetupRayClusterWebhookWithManager),
			controller.Module(),
		),
		Commands:     command.All,
		Status:       command.Status,
		Preflight:    command.Preflight,
		DescribeNode: command.DescribeNode,
		PlanDrain:    command.PlanDrain,
		Uninstall:    command.Uninstall,
	})
}

func newLookups(cached clients.Cached, live clients.Live, openShift *lookup.OpenShift) lookup.Interface {
	return lookup.New(cached, live, openShift)
}

// newOpenShiftDetector returns the one detector that the webhooks and the controller share.
func newOpenShiftDetector(
	cfg *settings.Config, kube clients.Fenced, moduleHealth *health.Module, needed *permissions.Needed, runner tasks.Runner,
) (*lookup.OpenShift, error) {
	openShift := lookup.NewOpenShift(kube.Discovery(), moduleHealth)
	openShift.OnDetect(func() error {
		needed.Add(openShiftPermissions()...)
		if cfg.WantsOAuth() && cfg.OAuthProxyImage == "" {
			return errors.New("modules.ray.oauthProxyImage is required to publish on OpenShift, " +
				"unless rayDashboardOAuthEnabled is false")
		}
		return nil
	})
	return openShift, runner.OnEveryReplica(openShift.Run)
}

func addToScheme(scheme *runtime.Scheme) error {
	builder := runtime.NewSchemeBuilder(rayv1.AddToScheme, routev1.Install, apiextensionsv1.AddToScheme)
	return builder.AddToScheme(scheme)
}

func cacheNeeds(settings.Config) informers.Needs {
	return informers.Needs{
		Owned: []client.Object{
			&corev1.Secret{}, &networkingv1.Ingress{},
			&corev1.Service{}, &corev1.ServiceAccount{}, &routev1.Route{}, &rbacv1.ClusterRoleBinding{},
		},
		// What keelson's policies may allow depends on everyone else's.
		All: []client.Object{&networkingv1.NetworkPolicy{}},
	}
}

// neededPermissions is the ClusterRole keelson-ray, where the chart says what each rule is for.
func neededPermissions(settings.Config) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		permissions.Rule("ray.io", "rayclusters", "get list watch patch"),
		permissions.Rule("ray.io", "rayclusters/finalizers", "update"),
		permissions.Rule("ray.io", "rayjobs", "list watch"),
		permissions.Rule("", "pods limitranges", "list watch"),
		permissions.Rule("authorization.k8s.io", "subjectaccessreviews", "create"),
		permissions.Rule("apiextensions.k8s.io", "customresourcedefinitions", "get", lookup.ClusterCRD),
		permissions.Rule("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "list watch"),
		permissions.Rule("", "secrets", "get list watch create update"),
		permissions.Rule("networking.k8s.io", "networkpolicies ingresses", "get list watch create patch delete"),
	}
}

// openShiftPermissions is the ClusterRole keelson-ray-openshift, which is needed only where Routes are served.
func openShiftPermissions() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		permissions.Rule("route.openshift.io", "routes", "get list watch create patch delete"),
		permissions.Rule("route.openshift.io", "routes/custom-host", "create update"),
		permissions.Rule("", "services serviceaccounts", "get list watch create patch"),
		permissions.Rule("rbac.authorization.k8s.io", "clusterrolebindings", "get list watch create update delete"),
		permissions.Rule("rbac.authorization.k8s.io", "clusterroles", "bind", "system:auth-delegator"),
	}
}
