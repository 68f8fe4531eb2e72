// Package shuffle runs Apache Uniffle, and lets no server go while it holds an app's data.
package shuffle

import (
	"go.uber.org/fx"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/permissions"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// Settings is the module's section of the configuration file. All else is set in each RemoteShuffleService.
type Settings struct{}

// Module returns the module.
func Module() module.Module {
	return module.New(module.Spec[Settings]{
		Name:        "shuffle",
		AddToScheme: v1alpha1.AddToScheme,
		Cache:       cacheNeeds,
		Permissions: neededPermissions,
		Webhooks:    true,
		Daemon: fx.Options(
			fx.Provide(fx.Private, uniffle.NewClient, newUpstream, newMetrics, newReconciler, newGuard),
			fx.Invoke((*reconciler).register, registerWebhooks),
		),
		Status:    status,
		Preflight: preflight,
		Uninstall: uninstall,
	})
}

func cacheNeeds(Settings) informers.Needs {
	return informers.Needs{
		Owned: []client.Object{
			&appsv1.StatefulSet{}, &appsv1.Deployment{}, &corev1.Service{}, &corev1.ServiceAccount{},
			&policyv1.PodDisruptionBudget{}, &autoscalingv2.HorizontalPodAutoscaler{},
		},
		UntrimmedPod: func(pod *corev1.Pod) bool { return len(serviceOf(pod)) > 0 },
	}
}

// neededPermissions is the ClusterRole keelson-shuffle, where the chart says what each rule is for.
func neededPermissions(Settings) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		permissions.Rule("uniffle.apache.org", "remoteshuffleservices", "get list watch patch"),
		permissions.Rule("uniffle.apache.org", "remoteshuffleservices/status remoteshuffleservices/finalizers", "patch update"),
		permissions.Rule("", "configmaps services serviceaccounts", "get list watch create update patch delete"),
		permissions.Rule("apps", "deployments statefulsets", "get list watch create update patch delete"),
		permissions.Rule("autoscaling", "horizontalpodautoscalers", "get list watch create patch delete"),
		permissions.Rule("policy", "poddisruptionbudgets", "get list watch create patch delete"),
		permissions.Rule("", "pods", "get list watch patch delete"),
		permissions.Rule("", "nodes", "get list watch"),
		permissions.Rule("", "events", "list"),
		permissions.Rule("node.k8s.io", "runtimeclasses", "get"),
		permissions.Rule("admissionregistration.k8s.io", "mutatingwebhookconfigurations validatingwebhookconfigurations", "get", "rss-webhook"),
		permissions.Rule("coordination.k8s.io", "leases", "get", "rss-controller-uniffle.apache.org"),
	}
}
