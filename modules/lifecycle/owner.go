package lifecycle

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform"
)

// copiedAnnotation lists the labels that came from the Node, so that only they are removed.
const copiedAnnotation = "keelson.io/node-labels"

const orphanGrace = 30 * time.Second

// owner gives each Node a CustomNodeResource that follows its labels and dies with it.
type owner struct {
	client client.Client
	live   client.Reader
	cnrs   *platform.Kind
	clock  clock.PassiveClock
}

func registerOwner(mgr manager.Manager, cnrs *platform.Kind, clk clock.WithTicker) error {
	o := &owner{client: mgr.GetClient(), live: mgr.GetAPIReader(), cnrs: cnrs, clock: clk}
	return builder.ControllerManagedBy(mgr).Named("lifecycle-cnr").
		For(&corev1.Node{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		WatchesRawSource(cnrs.Source()).
		WatchesRawSource(cnrs.WhenInstalled(o.everyNode)).
		Complete(o)
}

func (o *owner) everyNode(ctx context.Context) (requests []reconcile.Request, err error) {
	var all corev1.NodeList
	err = o.client.List(ctx, &all, client.UnsafeDisableDeepCopy)
	for i := range all.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: all.Items[i].Name}})
	}
	return requests, err
}

func (o *owner) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if !o.cnrs.Installed() {
		return reconcile.Result{}, nil
	}
	before := &nodes.CustomNodeResource{ObjectMeta: metav1.ObjectMeta{Name: req.Name}}
	found, err := o.cnrs.Get(ctx, req.NamespacedName, before)
	if err != nil {
		return reconcile.Result{}, err
	}
	node := &corev1.Node{}
	if err := o.client.Get(ctx, req.NamespacedName, node); apierrors.IsNotFound(err) && found {
		return o.sweep(ctx, before)
	} else if err != nil || node.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	cnr := before.DeepCopy()
	follow(&cnr.ObjectMeta, node)
	switch {
	case !found:
		err = client.IgnoreAlreadyExists(o.client.Create(ctx, cnr))
	case !equality.Semantic.DeepEqual(before.ObjectMeta, cnr.ObjectMeta):
		// After a conflict, the write that won brings us back here.
		if err = o.client.Patch(ctx, cnr, locked(before)); apierrors.IsConflict(err) {
			err = nil
		}
	}
	return reconcile.Result{}, err
}

// sweep deletes what an agent that outlived its Node has made again.
func (o *owner) sweep(ctx context.Context, orphan *nodes.CustomNodeResource) (reconcile.Result, error) {
	// A report may be written a moment before its Node.
	if wait := orphanGrace - o.clock.Since(orphan.CreationTimestamp.Time); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	if err := o.live.Get(ctx, client.ObjectKeyFromObject(orphan), &corev1.Node{}); !apierrors.IsNotFound(err) {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, client.IgnoreNotFound(o.client.Delete(ctx, orphan, client.Preconditions{UID: &orphan.UID}))
}

// follow lays the Node's labels over meta and makes the Node an owner.
func follow(meta *metav1.ObjectMeta, node *corev1.Node) {
	for _, key := range readList(meta, copiedAnnotation) {
		delete(meta.Labels, key)
	}
	meta.Labels = labels.Merge(meta.Labels, node.Labels)
	writeList(meta, copiedAnnotation, slices.Collect(maps.Keys(node.Labels)))

	if slices.ContainsFunc(meta.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == node.UID }) {
		return
	}
	meta.OwnerReferences = slices.DeleteFunc(meta.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return ref.APIVersion == "v1" && ref.Kind == "Node"
	})
	meta.OwnerReferences = append(meta.OwnerReferences, metav1.OwnerReference{
		APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(metav1.GetControllerOfNoCopy(meta) == nil),
	})
}
