package platform

import (
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/controllers"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/leader"
	"github.com/keelson-io/keelson/modules/platform/lenient"
	"github.com/keelson-io/keelson/modules/platform/permissions"
	"github.com/keelson-io/keelson/modules/platform/self"
	"github.com/keelson-io/keelson/modules/platform/tasks"
	"github.com/keelson-io/keelson/modules/platform/webhooks"
)

// provided is all that a module's constructors can ask fx for, besides the module's settings. Each module gets its own set.
type provided struct {
	fx.Out

	Cached    clients.Cached
	Live      clients.Live
	Fenced    clients.Fenced
	Unfenced  clients.Unfenced
	ClusterCA clients.ClusterCA
	Children  *children.Writer

	Informers   *informers.View
	CRDs        *crd.Watcher
	Controllers controllers.Factory
	Webhooks    webhooks.Registry
	Tasks       tasks.Runner
	Elected     leader.Elected

	Health      *health.Module
	Permissions *permissions.Needed
	Log         logr.Logger
	Actions     actionlog.Log
	Events      events.EventRecorder
	Metrics     prometheus.Registerer

	Namespace self.Namespace
	Clock     clock.WithTicker
}

// scope is one module's part of the fx application.
func scope(m module.Module, cfg *config.Configuration) fx.Option {
	return fx.Module(m.Name(),
		fx.Provide(fx.Private, func(d *daemon) (provided, error) { return d.provide(m.Name()) }),
		fx.Invoke(func(needed *permissions.Needed) { needed.Add(m.Permissions(cfg)...) }),
		m.Daemon(cfg),
	)
}

func (d *daemon) provide(name string) (provided, error) {
	mgr := d.manager
	direct, err := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return provided{}, err
	}
	protobuf := rest.CopyConfig(mgr.GetConfig())
	protobuf.ContentType = runtime.ContentTypeProtobuf
	kube, err := kubernetes.NewForConfigAndClient(protobuf, mgr.GetHTTPClient())
	if err != nil {
		return provided{}, err
	}

	moduleHealth := d.health.Module(name)
	view := informers.NewView(d.cache, moduleHealth)
	live := lenient.Client(direct)
	cached := clients.NewCached(view, live)
	log := d.log.WithValues("module", name)
	actions := actionlog.New(log, mgr.GetScheme())
	return provided{
		Cached:      cached,
		Live:        clients.Live{Reader: live},
		Fenced:      clients.Fenced{Interface: kube},
		Unfenced:    d.unfenced,
		ClusterCA:   clients.ClusterCA{File: d.connection.CAFile, Data: d.connection.CAData},
		Children:    children.NewWriter(cached, live, actions, name),
		Informers:   view,
		CRDs:        d.crds.For(view, moduleHealth),
		Controllers: controllers.NewFactory(mgr, view, log),
		Webhooks:    d.webhooks,
		Tasks:       d.tasks,
		Elected:     mgr.Elected(),
		Health:      moduleHealth,
		Permissions: d.permissions.For(moduleHealth),
		Log:         log,
		Actions:     actions,
		Events:      mgr.GetEventRecorder(self.Name + "-" + name),
		Metrics:     d.metrics,
		Namespace:   self.Namespace(d.cfg.Namespace),
		Clock:       clock.RealClock{},
	}, d.tasks.OnEveryReplica(view.Run)
}
