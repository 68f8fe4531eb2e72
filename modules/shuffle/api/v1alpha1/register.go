// Package v1alpha1 is Apache Uniffle's RemoteShuffleService API, with additions.
//
// +kubebuilder:object:generate=true
// +groupName=uniffle.apache.org
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names the API.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "uniffle.apache.org", Version: "v1alpha1"}
}

// GroupVersionKind names the kind RemoteShuffleService.
func GroupVersionKind() schema.GroupVersionKind {
	return GroupVersion().WithKind("RemoteShuffleService")
}

// Finalizer holds a RemoteShuffleService until its servers are drained. It has the name that Uniffle's
// operator gave it, because stored resources carry that name.
const Finalizer = "WaitingShuffleServer"

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &RemoteShuffleService{}, &RemoteShuffleServiceList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
