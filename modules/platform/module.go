// Package platform is what every module stands on: the client, the manager with
// its one cache and one lease, webhook serving, metrics and health.
package platform

import (
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/keelson-io/keelson/config"
)

// Module wires the platform. It needs a *rest.Config and a logr.Logger.
func Module(cfg *config.Configuration) fx.Option {
	return fx.Module("platform",
		fx.Supply(fx.Private, cfg),
		fx.Supply(Namespace(cfg.Namespace)),
		fx.Provide(fx.Private, newLease, newWebhooks, prometheus.NewRegistry),
		fx.Provide(
			newManager,
			newCRDs,
			func() clock.WithTicker { return clock.RealClock{} },
			func(r *prometheus.Registry) prometheus.Registerer { return r },
		),
		fx.Invoke(survivePanics, serveMetrics, retireWebhooks),
	)
}

// Namespace is the one that keelson is installed in.
type Namespace string

// Needs is what a module asks of the manager before it is built.
type Needs struct {
	// Types adds the module's API types to the scheme.
	Types func(*runtime.Scheme) error
	// Unfiltered lists kinds of which the module must see every object, where
	// the cache would otherwise hold only those with ManagedLabel.
	Unfiltered []client.Object
	// WholePod selects the bound pods that the cache must not trim.
	WholePod func(*corev1.Pod) bool
	// Tap may wrap the stream that feeds the informer of a kind.
	Tap func(kind runtime.Object, source toolscache.ListerWatcher) toolscache.ListerWatcher
}

// Require declares a module's needs.
func Require(needs Needs) fx.Option {
	return fx.Supply(fx.Annotated{Group: "needs", Target: needs})
}

type managerParams struct {
	fx.In
	Config   *config.Configuration
	REST     *rest.Config
	Log      logr.Logger
	Lease    *lease
	Webhooks *webhooks
	Needs    []Needs `group:"needs"`
}

func newManager(p managerParams) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme)
	for _, needs := range p.Needs {
		if needs.Types != nil {
			types.Register(needs.Types)
		}
	}
	if err := types.AddToScheme(scheme); err != nil {
		return nil, err
	}

	restConfig := rest.CopyConfig(p.REST)
	restConfig.QPS, restConfig.Burst = p.Config.Client.QPS, p.Config.Client.Burst
	if restConfig.QPS == 0 {
		restConfig.QPS = -1
	}
	// Within a cluster, compression costs both ends more than it saves.
	restConfig.DisableCompression = true
	restConfig.Wrap(p.Lease.fence)

	election := p.Config.LeaderElection
	mgr, err := manager.New(restConfig, manager.Options{
		Scheme:                              scheme,
		Logger:                              p.Log,
		Cache:                               cacheOptions(p.Needs),
		LeaderElection:                      true,
		LeaderElectionID:                    Name,
		LeaderElectionResourceLockInterface: p.Lease,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       &election.LeaseDuration.Duration,
		RenewDeadline:                       &election.RenewDeadline.Duration,
		RetryPeriod:                         &election.RetryPeriod.Duration,
		HealthProbeBindAddress:              p.Config.Health.BindAddress,
		Metrics:                             metricsserver.Options{BindAddress: "0"}, // serveMetrics has more registries
		WebhookServer:                       p.Webhooks,
	})
	if err != nil {
		return nil, fmt.Errorf("set up against %s: %w", restConfig.Host, err)
	}
	synced := &Gate{}
	return mgr, errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("webhooks", p.Webhooks.ready),
		mgr.AddReadyzCheck("cache", synced.Check),
		// The manager starts such tasks once the cache has synced.
		mgr.Add(EveryReplica(synced.holdOpen)),
	)
}
