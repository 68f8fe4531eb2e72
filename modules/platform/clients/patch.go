package clients

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// MergeFromWithOptimisticLock is a merge patch that fails if the object has changed since it was read.
func MergeFromWithOptimisticLock(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// EditFinalizer applies controllerutil.AddFinalizer or RemoveFinalizer to obj, and stores the change if there is one.
// It patches, because an update would drop the fields that our Go types lack.
func EditFinalizer(ctx context.Context, c client.Writer, obj client.Object, finalizer string, edit func(client.Object, string) bool) error {
	before := obj.DeepCopyObject().(client.Object)
	if !edit(obj, finalizer) {
		return nil
	}
	return c.Patch(ctx, obj, MergeFromWithOptimisticLock(before))
}
