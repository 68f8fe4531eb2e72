package controller

import (
	"context"
	"net/http"

	routev1 "github.com/openshift/api/route/v1"
	"github.com/prometheus/client_golang/prometheus"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/controllers"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/self"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

const (
	workers = 4
	// maxCacheEntries bounds the memory for warnings and for access reviews. What is evicted is only done again.
	maxCacheEntries = 10_000
)

// Module runs the controller on the leader, and serves its metric on every replica.
func Module() fx.Option {
	return fx.Options(
		fx.Provide(fx.Private, newReconciler),
		fx.Invoke((*RayClusterReconciler).SetupWithManager, registerMetrics),
	)
}

type params struct {
	fx.In

	Config    *settings.Config
	Cached    clients.Cached
	Live      clients.Live
	View      *informers.View
	Children  *children.Writer
	Lookups   lookup.Interface
	CRDs      *crd.Watcher
	Events    events.EventRecorder
	Actions   actionlog.Log
	Namespace self.Namespace
	Clock     clock.WithTicker
}

func newReconciler(p params) (*RayClusterReconciler, error) {
	clusters, err := p.CRDs.Kind(rayv1.GroupVersion.WithResource("rayclusters"), &rayv1.RayCluster{})
	if err != nil {
		return nil, err
	}
	jobs, err := p.CRDs.Kind(rayv1.GroupVersion.WithResource("rayjobs"), &rayv1.RayJob{})
	if err != nil {
		return nil, err
	}
	return &RayClusterReconciler{
		Config:      p.Config,
		IsOpenShift: p.Lookups.IsOpenShift,
		client:      p.Cached,
		live:        p.Live,
		view:        p.View,
		children:    p.Children,
		lookups:     p.Lookups,
		clusters:    clusters,
		jobs:        jobs,
		operators:   &operatorFinder{client: p.Cached, clock: p.Clock, reviews: lru.New(maxCacheEntries)},
		warnings:    &warningRecorder{events: p.Events, recorded: lru.New(maxCacheEntries)},
		dashboards:  &http.Transport{DisableKeepAlives: true},
		events:      p.Events,
		actions:     p.Actions,
		namespace:   p.Namespace,
		clock:       p.Clock,
	}, nil
}

func registerMetrics(r *RayClusterReconciler, registry prometheus.Registerer) error {
	return registry.Register(newUnprotectedCollector(r.Config, func(ctx context.Context) ([]rayv1.RayCluster, error) {
		return r.listClusters(ctx, metav1.NamespaceAll)
	}))
}

// watch says which clusters to reconcile when an object of a kind changes.
type watch struct {
	kind       client.Object
	handler    handler.EventHandler
	predicates []predicate.Predicate
}

// SetupWithManager builds the controller. The watches for OpenShift are added once that is detected.
func (r *RayClusterReconciler) SetupWithManager(
	factory controllers.Factory, view *informers.View, openShift *lookup.OpenShift, clk clock.WithTicker,
) error {
	if err := indexPods(view); err != nil {
		return err
	}
	background := newBackgroundReconciler(r, clk)
	built, err := factory.New("ray", workers).
		WatchesRawSource(background).
		WatchesRawSource(r.clusters.Source()).
		WatchesRawSource(r.jobs.MappedSource(clusterOfJob)).
		Build(background)
	if err != nil {
		return err
	}

	owner := crd.EnqueueOwner(rayv1.GroupVersion.WithKind("RayCluster").GroupKind())
	openShift.OnDetect(func() error {
		return addWatches(built, view, []watch{
			{kind: &corev1.Service{}, handler: owner},
			{kind: &corev1.ServiceAccount{}, handler: owner},
			{kind: &routev1.Route{}, handler: owner},
			{kind: &rbacv1.ClusterRoleBinding{}, handler: handler.EnqueueRequestsFromMapFunc(clusterOfBinding)},
		})
	})
	return addWatches(built, view, []watch{
		{kind: &corev1.Secret{}, handler: owner},
		{kind: &networkingv1.Ingress{}, handler: owner},
		{kind: &networkingv1.NetworkPolicy{}, handler: owner},
		{kind: &networkingv1.NetworkPolicy{}, handler: handler.EnqueueRequestsFromMapFunc(r.clustersAffectedByPolicy)},
		{
			kind:       &corev1.Pod{},
			handler:    handler.EnqueueRequestsFromMapFunc(r.clustersAffectedByPod),
			predicates: []predicate.Predicate{predicate.Funcs{UpdateFunc: podChanged}},
		},
	})
}

// addWatches starts the informers on every replica, and makes the controller use them.
func addWatches(c controller.Controller, view *informers.View, watches []watch) error {
	for _, w := range watches {
		view.Watch(w.kind)
		// As a source.Func, the source does not make the controller wait for its informer, since a read of the cache
		// waits or fails by itself. So keelson still restores policies while it may not list Ingresses, for example.
		kind := source.Kind(view, w.kind, w.handler, w.predicates...)
		if err := c.Watch(source.Func(kind.Start)); err != nil {
			return err
		}
	}
	return nil
}
