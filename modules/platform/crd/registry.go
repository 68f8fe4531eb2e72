// Package crd follows the custom kinds that modules use. A CRD may be installed or removed at any time, and its absence is only a wait.
package crd

import (
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/tasks"
)

// Registry has one Kind for each CRD, however many modules use it.
type Registry struct {
	cache  *informers.Shared
	tasks  tasks.Runner
	events events.EventRecorder
	log    logr.Logger

	installed   *prometheus.GaugeVec
	undecodable *prometheus.GaugeVec
	kinds       map[schema.GroupVersionResource]*Kind
}

// NewRegistry returns an empty Registry.
func NewRegistry(cache *informers.Shared, runner tasks.Runner,
	recorder events.EventRecorder, log logr.Logger, metrics prometheus.Registerer,
) *Registry {
	return &Registry{
		cache:  cache,
		tasks:  runner,
		events: recorder,
		log:    log,
		installed: promauto.With(metrics).NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_crd_installed", Help: "1 if a CRD that a module uses is installed, 0 while it is awaited.",
		}, []string{"crd"}),
		undecodable: promauto.With(metrics).NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_undecodable_objects", Help: "Objects that their CRD accepts, but that have a field which keelson cannot decode.",
		}, []string{"crd"}),
		kinds: map[schema.GroupVersionResource]*Kind{},
	}
}

func (r *Registry) kind(resource schema.GroupVersionResource, object client.Object) (*Kind, error) {
	if kind := r.kinds[resource]; kind != nil {
		return kind, nil
	}
	name := resource.GroupResource().String()
	kind := &Kind{registry: r, resource: resource, object: object, log: r.log.WithValues("crd", name)}
	kind.undecodable = newUndecodableObjects(name, r.undecodable.WithLabelValues(name), r.events, kind.log)
	r.kinds[resource] = kind
	if err := kind.Subscribe(informers.Handler(kind.undecodable.set, kind.undecodable.remove)); err != nil {
		return nil, err
	}
	if err := r.tasks.OnLeader(kind.undecodable.startEvents); err != nil {
		return nil, err
	}
	return kind, r.tasks.OnEveryReplica(kind.follow)
}

// Watcher gives one module its custom kinds.
type Watcher struct {
	registry *Registry
	view     *informers.View
	health   *health.Module
	kinds    map[schema.GroupVersionResource]*Kind
}

// For returns the Watcher of a module.
func (r *Registry) For(view *informers.View, module *health.Module) *Watcher {
	return &Watcher{registry: r, view: view, health: module, kinds: map[schema.GroupVersionResource]*Kind{}}
}

// BuiltInKind is Kind for one of Kubernetes' own kinds that a cluster serves only if it has been switched on.
// The module's health covers it, but the metrics about CRDs do not.
func (w *Watcher) BuiltInKind(resource schema.GroupVersionResource, object client.Object) (*Kind, error) {
	kind := &Kind{registry: w.registry, resource: resource, object: object, log: w.registry.log.WithValues("resource", resource.String())}
	w.view.DependOn(object)
	w.health.AddSource(kind.health)
	return kind, w.registry.tasks.OnEveryReplica(kind.followBuiltIn)
}

// Kind declares that the module uses a custom kind. Call it from a constructor, before the daemon starts.
func (w *Watcher) Kind(resource schema.GroupVersionResource, object client.Object) (*Kind, error) {
	if kind := w.kinds[resource]; kind != nil {
		return kind, nil
	}
	kind, err := w.registry.kind(resource, object)
	if err != nil {
		return nil, err
	}
	w.kinds[resource] = kind
	w.view.Watch(informers.CRDMetadata())
	w.view.DependOn(object)
	w.health.AddSource(kind.health)
	w.health.AddUndecodable(kind.undecodable.describe)
	return kind, nil
}
