package lifecycle

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/controllers"
	"github.com/keelson-io/keelson/modules/platform/crd"
)

const (
	// copiedAnnotation lists the labels that came from the Node, so that only they are removed.
	copiedAnnotation = "keelson.io/node-labels"
	// orphanGrace allows for a report that is written a moment before its Node.
	orphanGrace = 10 * time.Second
)

// owner gives each Node one object of a kind, which follows its labels and dies with it.
type owner struct {
	kind  *crd.Kind
	gvk   schema.GroupVersionKind
	blank func() client.Object // of the type that the cache holds
	// mirror drops the labels that others set.
	mirror bool

	nodes  nodes.Registry
	client client.Client
	live   client.Reader
	clock  clock.PassiveClock
}

func registerOwners(cfg settings.Lifecycle, factory controllers.Factory, cached clients.Cached, live clients.Live, registry nodes.Registry, crds *crd.Watcher, cnrs *crd.Kind, clk clock.WithTicker) error {
	if cfg.DryRun {
		return nil
	}
	cnc := schema.GroupVersionKind{Group: "config.katalyst.kubewharf.io", Version: "v1alpha1", Kind: "CustomNodeConfig"}
	blankCNC := func() client.Object { return metadataOf(cnc, metav1.ObjectMeta{}) }
	cncs, err := crds.Kind(cnc.GroupVersion().WithResource("customnodeconfigs"), blankCNC())
	if err != nil {
		return err
	}
	for name, o := range map[string]*owner{
		"lifecycle-cnr": {kind: cnrs, gvk: katalyst.SchemeGroupVersion.WithKind("CustomNodeResource"), blank: func() client.Object { return &nodes.CustomNodeResource{} }},
		"lifecycle-cnc": {kind: cncs, gvk: cnc, blank: blankCNC, mirror: true},
	} {
		o.nodes, o.client, o.live, o.clock = registry, cached, live, clk
		err = errors.Join(err, factory.New(name, 1).
			For(&corev1.Node{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: identityChanged})).
			WatchesRawSource(o.kind.Source()).
			WatchesRawSource(o.kind.WhenInstalled(o.everyNode)).
			Complete(o))
	}
	return err
}

func metadataOf(gvk schema.GroupVersionKind, meta metav1.ObjectMeta) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind}, ObjectMeta: meta}
}

func (o *owner) everyNode(ctx context.Context) (requests []reconcile.Request, _ error) {
	all, err := o.nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range all.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: all.Items[i].Name}})
	}
	return requests, nil
}

func (o *owner) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	cached := o.blank()
	found, err := o.kind.Get(ctx, req.NamespacedName, cached)
	if err != nil || !o.kind.Installed() {
		return reconcile.Result{}, err
	}
	before := metadataOf(o.gvk, *cached.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta))
	node, err := o.nodes.Get(ctx, req.Name)
	if apierrors.IsNotFound(err) && found {
		return o.sweep(ctx, before)
	} else if err != nil || node.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	after := before.DeepCopy()
	switch o.follow(&after.ObjectMeta, node); {
	case !found:
		err = o.create(ctx, after)
	case !equality.Semantic.DeepEqual(before, after):
		err = o.client.Patch(ctx, after, clients.MergeFromWithOptimisticLock(before))
	}
	// The write that got there first brings us back here.
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		err = nil
	}
	return reconcile.Result{}, err
}

func (o *owner) create(ctx context.Context, meta *metav1.PartialObjectMetadata) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(meta)
	if err != nil {
		return err
	}
	content["spec"] = map[string]any{}
	return o.client.Create(ctx, &unstructured.Unstructured{Object: content})
}

// sweep deletes what an agent that outlived its Node has made again.
func (o *owner) sweep(ctx context.Context, orphan *metav1.PartialObjectMetadata) (reconcile.Result, error) {
	if wait := orphanGrace - o.clock.Since(orphan.CreationTimestamp.Time); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	if err := o.live.Get(ctx, client.ObjectKeyFromObject(orphan), &corev1.Node{}); !apierrors.IsNotFound(err) {
		return reconcile.Result{}, err
	}
	if err := o.client.Delete(ctx, orphan, client.Preconditions{UID: &orphan.UID}); !apierrors.IsConflict(err) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{}, nil
}

// follow gives meta the Node's name and labels, and makes the Node an owner.
func (o *owner) follow(meta *metav1.ObjectMeta, node *corev1.Node) {
	copied := readList(meta, copiedAnnotation)
	maps.DeleteFunc(meta.Labels, func(key, _ string) bool { return o.mirror || slices.Contains(copied, key) })
	if meta.Name, meta.Labels = node.Name, labels.Merge(meta.Labels, node.Labels); !o.mirror {
		writeList(meta, copiedAnnotation, slices.Collect(maps.Keys(node.Labels)))
	}
	if slices.ContainsFunc(meta.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == node.UID }) {
		return
	}
	meta.OwnerReferences = slices.DeleteFunc(meta.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return ref.APIVersion == "v1" && ref.Kind == "Node"
	})
	ref := metav1.NewControllerRef(node, corev1.SchemeGroupVersion.WithKind("Node"))
	ref.Controller = new(metav1.GetControllerOfNoCopy(meta) == nil)
	meta.OwnerReferences = append(meta.OwnerReferences, *ref)
}
