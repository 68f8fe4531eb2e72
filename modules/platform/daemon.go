// Package platform assembles the daemon: the parts that all modules share, and what each module is given.
//
// daemon.go builds the shared parts. scope.go lists what a module's constructors can ask fx for.
package platform

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/dig"
	"go.uber.org/fx"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/leader"
	"github.com/keelson-io/keelson/modules/platform/memory"
	"github.com/keelson-io/keelson/modules/platform/panics"
	"github.com/keelson-io/keelson/modules/platform/permissions"
	"github.com/keelson-io/keelson/modules/platform/self"
	"github.com/keelson-io/keelson/modules/platform/tasks"
	"github.com/keelson-io/keelson/modules/platform/telemetry"
	"github.com/keelson-io/keelson/modules/platform/webhooks"
)

// daemon is what the modules share. Its type is private, so no module can ask fx for the manager or for the raw connection.
type daemon struct {
	cfg *config.Configuration
	log logr.Logger
	// connection is not fenced.
	connection *rest.Config

	unfenced    clients.Unfenced
	metrics     *prometheus.Registry
	health      *health.Registry
	webhooks    *webhooks.Server
	manager     manager.Manager
	cache       *informers.Shared
	tasks       tasks.Runner
	crds        *crd.Registry
	permissions *permissions.Checker
}

// Run runs the modules that are enabled, until the context ends or the Lease is lost.
func Run(ctx context.Context, cfg *config.Configuration, modules module.List, connection *rest.Config, log logr.Logger) error {
	d := &daemon{cfg: cfg, log: log, connection: connection, metrics: telemetry.NewRegistry(cfg)}
	err := d.build(ctx, modules.Enabled(cfg))
	if errors.Is(err, context.Canceled) {
		// To be stopped while it starts is no failure.
		return nil
	}
	if err != nil {
		return err
	}
	app := fx.New(fx.NopLogger, fx.Supply(d), wire(cfg, modules))
	if err := app.Err(); err != nil {
		return dig.RootCause(err)
	}
	log.Info("Starting", "version", self.Version(), "modules", cfg.Modules.Enabled().Names())
	return d.manager.Start(ctx)
}

// ValidateWiring checks that fx has all that the enabled modules' constructors ask for. It runs none of them.
func ValidateWiring(cfg *config.Configuration, modules module.List) error {
	return fx.ValidateApp(fx.NopLogger, fx.Supply(&daemon{}), wire(cfg, modules))
}

func wire(cfg *config.Configuration, modules module.List) fx.Option {
	var options []fx.Option
	for _, m := range modules.Enabled(cfg) {
		options = append(options, scope(m, cfg))
	}
	return fx.Options(options...)
}

func (d *daemon) build(ctx context.Context, enabled module.List) error {
	unthrottled := rest.CopyConfig(d.connection)
	unthrottled.QPS = -1
	kube, err := kubernetes.NewForConfig(unthrottled)
	if err != nil {
		return err
	}
	if err := awaitAPIServer(ctx, kube.RESTClient(), d.log); err != nil {
		return fmt.Errorf("ask %s for its APIs: %w", d.connection.Host, err)
	}
	d.unfenced = clients.Unfenced{Interface: kube}
	d.permissions = permissions.NewChecker(kube.AuthorizationV1())
	d.health, err = health.NewRegistry(d.cfg.Modules.Enabled().Names(), d.log, d.metrics)
	if err != nil {
		return err
	}
	d.webhooks, err = webhooks.NewServer(d.cfg, d.unfenced, d.health, d.log, clock.RealClock{})
	if err != nil {
		return err
	}
	if err := d.buildManager(enabled); err != nil {
		return err
	}
	d.tasks = tasks.NewRunner(d.manager)
	d.crds = crd.NewRegistry(d.cache, d.tasks, d.manager.GetEventRecorder(self.Name), d.log, d.metrics)

	for _, task := range []func(context.Context) error{d.health.Run, d.permissions.Run, d.webhooks.DisableUnused, memory.ReleaseAfterBursts} {
		if err := d.tasks.OnEveryReplica(task); err != nil {
			return err
		}
	}
	if err := panics.Count(d.metrics); err != nil {
		return err
	}
	if err := d.addHealthChecks(); err != nil {
		return err
	}
	return d.addMetricsServer()
}

func (d *daemon) buildManager(enabled module.List) error {
	scheme := runtime.NewScheme()
	if err := enabled.AddToScheme(scheme); err != nil {
		return err
	}
	lease, err := leader.NewLease(d.cfg, d.connection, d.health, clock.RealClock{}, d.metrics)
	if err != nil {
		return err
	}

	fenced := rest.CopyConfig(d.connection)
	fenced.Wrap(lease.Fence)
	fenced.Dial = lease.Dial
	fenced.QPS = d.cfg.Client.QPS
	fenced.Burst = d.cfg.Client.Burst
	if fenced.QPS == 0 {
		fenced.QPS = -1 // client-go's value for no limit
	}
	// Within a cluster, compression costs both ends more than it saves.
	fenced.DisableCompression = true

	election := d.cfg.LeaderElection
	d.manager, err = manager.New(fenced, manager.Options{
		Scheme: scheme,
		Logger: d.log,
		NewCache: func(restConfig *rest.Config, options cache.Options) (_ cache.Cache, err error) {
			d.cache, err = informers.NewShared(restConfig, options, enabled.CacheNeeds(d.cfg))
			return d.cache, err
		},
		LeaderElection:                      true,
		LeaderElectionID:                    self.Name,
		LeaderElectionResourceLockInterface: lease,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       &election.LeaseDuration.Duration,
		RenewDeadline:                       &election.RenewDeadline.Duration,
		RetryPeriod:                         &election.RetryPeriod.Duration,
		HealthProbeBindAddress:              d.cfg.Health.BindAddress,
		Metrics:                             metricsserver.Options{BindAddress: "0"}, // addMetricsServer serves them
		WebhookServer:                       d.webhooks,
	})
	if err != nil {
		return fmt.Errorf("set up against %s: %w", fenced.Host, err)
	}
	if d.webhooks.Needed() {
		// The manager runs its webhook server only once that has been asked for.
		d.manager.GetWebhookServer()
	}
	return nil
}

func (d *daemon) addHealthChecks() error {
	if err := d.manager.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return err
	}
	if err := d.manager.AddReadyzCheck("webhooks", d.webhooks.Ready); err != nil {
		return err
	}
	return d.manager.AddReadyzCheck("modules", d.health.Ready)
}

func (d *daemon) addMetricsServer() error {
	if d.cfg.Metrics.Off() {
		return nil
	}
	certificate, err := d.webhooks.MetricsCertificate()
	if err != nil {
		return err
	}
	server, err := telemetry.NewMetricsServer(d.cfg.Metrics, d.metrics, d.connection, certificate, d.log.WithName("metrics"))
	if err != nil {
		return err
	}
	return d.manager.Add(server)
}
