// Package scheduler embeds kube-scheduler, with the NUMA plugin, on the shared cache.
package scheduler

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pluginsv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/permissions"
	"github.com/keelson-io/keelson/modules/scheduler/command"
	"github.com/keelson-io/keelson/modules/scheduler/controller"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// Module returns the module.
func Module() module.Module {
	return module.New(module.Spec[settings.Scheduler]{
		Name:         settings.ModuleName,
		Defaults:     settings.Default,
		Validate:     validate,
		AddToScheme:  addToScheme,
		Cache:        cacheNeeds,
		Permissions:  neededPermissions,
		Daemon:       controller.Module(),
		Commands:     command.All,
		Status:       command.Status,
		Preflight:    command.Status,
		WhileOff:     command.StatusWhileOff,
		DescribeNode: command.DescribeNode,
		PlanDrain:    command.PlanDrain,
		Uninstall:    command.Uninstall,
	})
}

func validate(cfg settings.Scheduler, path *field.Path) field.ErrorList {
	errs := cfg.NUMA.Validate(path.Child("numa"))
	// The profiles inherit these arguments, and would each repeat their errors.
	if len(errs) > 0 {
		cfg.NUMA = settings.Default().NUMA
	}
	errs = append(errs, cfg.ScaleUp.Validate(path.Child("scaleUp"))...)
	return append(errs, kubescheduler.ValidateProfiles(cfg)...)
}

func addToScheme(scheme *runtime.Scheme) error {
	builder := runtime.NewSchemeBuilder(nodes.AddToScheme, numa.AddToScheme, pluginsv1alpha1.AddToScheme)
	return builder.AddToScheme(scheme)
}

// cacheNeeds lists the kinds that kube-scheduler reads, and of which other modules need only their own objects.
func cacheNeeds(cfg settings.Scheduler) informers.Needs {
	// Preemption respects every disruption budget.
	needs := informers.Needs{All: []client.Object{&policyv1.PodDisruptionBudget{}}}
	if profiles, err := kubescheduler.NewProfiles(cfg); err == nil && profiles.SpreadByOwner {
		needs.All = append(needs.All, &corev1.Service{}, &appsv1.StatefulSet{})
	}
	return needs
}

// neededPermissions is the ClusterRole keelson-scheduler, and the writes that system:kube-scheduler allows.
// What kube-scheduler reads depends on the cluster's version, and its informers report a refusal themselves.
func neededPermissions(settings.Scheduler) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		permissions.Rule("topology.node.k8s.io", "noderesourcetopologies", "list watch"),
		permissions.Rule("node.katalyst.kubewharf.io", "customnoderesources", "list watch"),
		permissions.Rule("scheduling.x-k8s.io", "podgroups", "list watch"),
		permissions.Rule("", "pods", "get delete"),
		permissions.Rule("", "pods/binding", "create"),
		permissions.Rule("", "pods/status", "patch"),
	}
}
