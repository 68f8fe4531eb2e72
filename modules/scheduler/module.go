// Package scheduler embeds kube-scheduler, with the NUMA plugin, on the shared cache.
package scheduler

import (
	"errors"

	"github.com/spf13/cobra"
	"go.uber.org/fx"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// Module wires the scheduler. Disabled, it starts no watch.
func Module(cfg config.Scheduler) fx.Option {
	if !cfg.Enabled {
		return fx.Options()
	}
	profiles, errs := loadProfiles(cfg)
	if len(errs) > 0 {
		return fx.Error(config.Report(errs))
	}
	needs := platform.Needs{Types: addToScheme}
	if profiles.spreadByOwner {
		needs.Unfiltered = []client.Object{&corev1.Service{}, &appsv1.StatefulSet{}}
	}
	return fx.Module("scheduler",
		platform.Require(needs),
		fx.Supply(fx.Private, profiles),
		fx.Provide(fx.Private, newFeed),
		fx.Invoke(keepBatching, register),
	)
}

func addToScheme(scheme *runtime.Scheme) error {
	return errors.Join(nodes.AddToScheme(scheme), numa.AddToScheme(scheme))
}

// Commands are "keelson explain" and "keelson topology".
func Commands() []*cobra.Command { return []*cobra.Command{explainCommand(), topologyCommand()} }
