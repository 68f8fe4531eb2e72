// Package shuffle runs Apache Uniffle, and lets no server go while it holds an app's data.
//
// These packages decide, and do no I/O:
//
//   - render builds the workloads, with coordinator, server, workload and properties.
//   - observed describes Uniffle's pods, and exclusion is the file of servers that take no new work.
//   - drain decides which servers drain, and when each may be removed.
//   - rollout decides which changes of the spec reach the pods.
//   - validation checks a spec.
//
// The packages controller, webhook and command act on those decisions. They share the reads in lookup and uniffle.
package shuffle

import (
	"go.uber.org/fx"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/permissions"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/command"
	"github.com/keelson-io/keelson/modules/shuffle/controller"
	"github.com/keelson-io/keelson/modules/shuffle/karpenter"
	"github.com/keelson-io/keelson/modules/shuffle/lookup"
	"github.com/keelson-io/keelson/modules/shuffle/settings"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
	"github.com/keelson-io/keelson/modules/shuffle/webhook"
)

// Module returns the module.
func Module() module.Module {
	return module.New(module.Spec[settings.Shuffle]{
		Name:        settings.ModuleName,
		Defaults:    settings.Default,
		AddToScheme: addToScheme,
		Cache:       cacheNeeds,
		Permissions: neededPermissions,
		Webhooks:    true,
		Daemon: fx.Options(
			fx.Provide(fx.Private, uniffle.NewClient, lookup.NewOperatorDetector),
			controller.Module(),
			webhook.Module(),
		),
		Status:       command.Status,
		Preflight:    command.Preflight,
		DescribeNode: command.DescribeNode,
		PlanDrain:    command.PlanDrain,
		Uninstall:    command.Uninstall,
	})
}

func addToScheme(scheme *runtime.Scheme) error {
	builder := runtime.NewSchemeBuilder(v1alpha1.AddToScheme, karpenter.AddToScheme)
	return builder.AddToScheme(scheme)
}

func cacheNeeds(settings.Shuffle) informers.Needs {
	return informers.Needs{Owned: controller.OwnedKinds(), UntrimmedPod: controller.IsUnifflePod}
}

// neededPermissions is the ClusterRole keelson-shuffle, where the chart says what each rule is for.
func neededPermissions(settings.Shuffle) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		permissions.Rule("uniffle.apache.org", "remoteshuffleservices", "get list watch patch"),
		permissions.Rule("uniffle.apache.org", "remoteshuffleservices/status remoteshuffleservices/finalizers", "patch update"),
		permissions.Rule("", "configmaps services serviceaccounts", "get list watch create update patch delete"),
		permissions.Rule("apps", "deployments statefulsets", "get list watch create update patch delete"),
		permissions.Rule("autoscaling", "horizontalpodautoscalers", "get list watch create patch delete"),
		permissions.Rule("policy", "poddisruptionbudgets", "get list watch create patch delete"),
		permissions.Rule("", "pods", "get list watch patch delete"),
		permissions.Rule("", "nodes", "get list watch patch"),
		permissions.Rule("karpenter.sh", "nodeclaims", "list watch"),
		permissions.Rule("", "events", "list"),
		permissions.Rule("node.k8s.io", "runtimeclasses", "get"),
		permissions.Rule("admissionregistration.k8s.io", "mutatingwebhookconfigurations validatingwebhookconfigurations", "get", "rss-webhook"),
		permissions.Rule("coordination.k8s.io", "leases", "get", "rss-controller-uniffle.apache.org"),
	}
}
