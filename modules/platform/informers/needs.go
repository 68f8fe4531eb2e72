// Package informers is the one cache that all modules share: what it holds, and whether each of its informers works.
package informers

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ManagedLabel marks the objects that keelson makes. Its value is "true".
const ManagedLabel = "keelson.io/managed"

// Needs says which objects a module needs the cache to hold. It starts no informer.
type Needs struct {
	// Owned lists the kinds of which the module needs only the objects with ManagedLabel.
	Owned []client.Object
	// All lists the kinds of which the module needs every object, even if another module lists the kind as Owned.
	// A kind that no module lists is not filtered.
	All []client.Object
	// UntrimmedPod selects the bound pods of which the module needs every field.
	UntrimmedPod func(*corev1.Pod) bool
}

// onlyOwned reports whether the cache may leave out the objects of a kind that lack ManagedLabel.
func onlyOwned(needs []Needs, kind runtime.Object) bool {
	isKind := func(listed client.Object) bool { return reflect.TypeOf(listed) == reflect.TypeOf(kind) }
	owned := slices.ContainsFunc(needs, func(n Needs) bool { return slices.ContainsFunc(n.Owned, isKind) })
	all := slices.ContainsFunc(needs, func(n Needs) bool { return slices.ContainsFunc(n.All, isKind) })
	return owned && !all
}

// UnfinishedPods selects the pods that the cache holds. The scheduler relies on
// a finished pod looking like a deleted one.
func UnfinishedPods() fields.Selector {
	return fields.AndSelectors(
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)),
	)
}

// ConfigMapMetadata is how the cache holds ConfigMaps: all of them, without their data.
func ConfigMapMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
}

// CRDMetadata is how the cache holds CustomResourceDefinitions: all of them, without their schemas.
func CRDMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
}
