package nodes

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IdentityChanged reports whether an update replaced a node, relabelled it or began to delete it.
// Most updates of a node are changes of its status, which do none of these.
func IdentityChanged(before, after metav1.Object) bool {
	return before.GetUID() != after.GetUID() ||
		!maps.Equal(before.GetLabels(), after.GetLabels()) ||
		!before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp())
}
