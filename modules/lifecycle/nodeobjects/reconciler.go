package nodeobjects

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/crd"
)

// orphanGrace allows for an object that an agent writes a moment before its Node exists.
const orphanGrace = 10 * time.Second

// reconciler keeps one object of a kind for each Node. It reads and writes only
// metadata, so a spec that cannot be decoded makes no difference to it.
type reconciler struct {
	params
	kind *crd.Kind
	gvk  schema.GroupVersionKind
	// newCached returns an empty object of the type that the cache holds.
	newCached func() cachedObject
	setLabels func(obj metav1.Object, nodeLabels map[string]string)
}

type cachedObject interface {
	client.Object
	metav1.ObjectMetaAccessor
}

func metadataOf(gvk schema.GroupVersionKind, meta metav1.ObjectMeta) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: meta}
	obj.SetGroupVersionKind(gvk)
	return obj
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	cached := r.newCached()
	exists, err := r.kind.Get(ctx, req.NamespacedName, cached)
	if err != nil || !r.kind.Installed() {
		return reconcile.Result{}, err
	}
	current := metadataOf(r.gvk, *cached.GetObjectMeta().(*metav1.ObjectMeta))

	node, err := r.Nodes.Get(ctx, req.Name)
	switch {
	case apierrors.IsNotFound(err) && exists:
		return r.deleteOrphan(ctx, current)
	case err != nil:
		return reconcile.Result{}, client.IgnoreNotFound(err)
	case node.DeletionTimestamp != nil:
		return reconcile.Result{}, nil
	case exists:
		return reconcile.Result{}, r.syncMetadata(ctx, current, node)
	default:
		return reconcile.Result{}, r.create(ctx, node)
	}
}

func (r *reconciler) create(ctx context.Context, node *corev1.Node) error {
	obj := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{}}}
	obj.SetGroupVersionKind(r.gvk)
	obj.SetName(node.Name)
	r.setLabels(obj, node.Labels)
	setOwner(obj, node)
	if err := r.Client.Create(ctx, obj); err != nil {
		// If the node's agent got there first, its object starts another reconcile.
		return client.IgnoreAlreadyExists(err)
	}
	r.Log.V(1).Record(obj, "Create", "its Node had none")
	return nil
}

func (r *reconciler) syncMetadata(ctx context.Context, current *metav1.PartialObjectMetadata, node *corev1.Node) error {
	edited := current.DeepCopy()
	r.setLabels(edited, node.Labels)
	setOwner(edited, node)
	if equality.Semantic.DeepEqual(current, edited) {
		return nil
	}
	if err := r.Client.Patch(ctx, edited, clients.MergeFromWithOptimisticLock(current)); err != nil {
		return ignoreLostRace(err)
	}
	r.Log.V(1).Record(current, "Update", "its labels or its owner did not match its Node")
	return nil
}

// deleteOrphan deletes an object that has no Node. The garbage collector would not,
// if an agent that outlived its Node has created the object again with no owner.
func (r *reconciler) deleteOrphan(ctx context.Context, orphan *metav1.PartialObjectMetadata) (reconcile.Result, error) {
	if orphan.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	if wait := orphanGrace - r.Clock.Since(orphan.CreationTimestamp.Time); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	// The cache may have missed the Node.
	err := r.Live.Get(ctx, client.ObjectKeyFromObject(orphan), &corev1.Node{})
	if !apierrors.IsNotFound(err) {
		return reconcile.Result{}, err
	}
	if err := r.Client.Delete(ctx, orphan, client.Preconditions{UID: &orphan.UID}); err != nil {
		return reconcile.Result{}, ignoreLostRace(err)
	}
	r.Log.V(1).Record(orphan, "Delete", "its Node does not exist")
	return reconcile.Result{}, nil
}

// ignoreLostRace drops the error of a write that another one overtook. That one starts another reconcile.
func ignoreLostRace(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// setOwner makes the node an owner in place of any other Node, and keeps the owners of other kinds.
// The node becomes the controller unless there is one already.
func setOwner(obj metav1.Object, node *corev1.Node) {
	owners := obj.GetOwnerReferences()
	if slices.ContainsFunc(owners, func(ref metav1.OwnerReference) bool { return ref.UID == node.UID }) {
		return
	}
	owners = slices.DeleteFunc(owners, func(ref metav1.OwnerReference) bool {
		return ref.APIVersion == "v1" && ref.Kind == "Node"
	})
	obj.SetOwnerReferences(owners)
	ref := metav1.NewControllerRef(node, corev1.SchemeGroupVersion.WithKind("Node"))
	ref.Controller = new(metav1.GetControllerOfNoCopy(obj) == nil)
	obj.SetOwnerReferences(append(owners, *ref))
}
