// Package nodeobjects gives each Node a CustomNodeResource and a CustomNodeConfig, if their CRDs are
// installed. Each has the Node's name and labels, and is owned by the Node, so that it goes with it.
package nodeobjects

import (
	"context"

	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/lifecycle/owned"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/controllers"
	"github.com/keelson-io/keelson/modules/platform/crd"
)

// Module runs one controller for each of the two kinds, on the leader.
func Module() fx.Option { return fx.Invoke(register) }

type params struct {
	fx.In
	Settings    settings.Lifecycle
	Controllers controllers.Factory
	CRDs        *crd.Watcher
	CNRs        *crd.Kind
	Nodes       nodes.Reader
	Client      clients.Cached
	Live        clients.Live
	Log         actionlog.Log
	Clock       clock.WithTicker
}

func register(p params) error {
	if p.Settings.DryRun {
		return nil
	}
	resources := &reconciler{
		params:    p,
		kind:      p.CNRs,
		gvk:       nodes.CustomNodeResourceMetadata("").GroupVersionKind(),
		newCached: func() cachedObject { return &nodes.CustomNodeResource{} },
		// Katalyst's agent sets labels of its own on a CustomNodeResource.
		setLabels: owned.SetLabels,
	}
	if err := resources.register("lifecycle-cnr"); err != nil {
		return err
	}

	gvk := schema.GroupVersionKind{Group: "config.katalyst.kubewharf.io", Version: "v1alpha1", Kind: "CustomNodeConfig"}
	kind, err := p.CRDs.Kind(gvk.GroupVersion().WithResource("customnodeconfigs"), metadataOf(gvk, metav1.ObjectMeta{}))
	if err != nil {
		return err
	}
	configs := &reconciler{
		params:    p,
		kind:      kind,
		gvk:       gvk,
		newCached: func() cachedObject { return metadataOf(gvk, metav1.ObjectMeta{}) },
		setLabels: metav1.Object.SetLabels,
	}
	return configs.register("lifecycle-cnc")
}

func (r *reconciler) register(name string) error {
	identityChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return nodes.IdentityChanged(e.ObjectOld, e.ObjectNew)
	}}
	return r.Controllers.New(name, 1).
		For(&corev1.Node{}, builder.WithPredicates(identityChanged)).
		WatchesRawSource(r.kind.Source()).
		WatchesRawSource(r.kind.WhenInstalled(r.everyNode)).
		Complete(r)
}

func (r *reconciler) everyNode(ctx context.Context) ([]reconcile.Request, error) {
	all, err := r.Nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var requests []reconcile.Request
	for i := range all.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: all.Items[i].Name}})
	}
	return requests, nil
}
