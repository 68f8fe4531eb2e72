package platform

import "sigs.k8s.io/controller-runtime/pkg/client"

// Locked is a merge patch that fails if the object changed since it was read.
func Locked(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}
