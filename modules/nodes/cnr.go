package nodes

import (
	"encoding/json"
	"slices"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/modules/platform/crd"
)

// CustomNodeResource is Katalyst's kind with the status left undecoded. Its CRD
// does not check nested zones, and one bad report must not stop the informer.
// It omits fields that keelson does not read: patch it, never update it.
type CustomNodeResource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              CustomNodeResourceSpec `json:"spec"`
	Status            json.RawMessage        `json:"status,omitempty"`
}

// CustomNodeResourceSpec holds the taints that apply by QoS level.
type CustomNodeResourceSpec struct {
	Taints []katalyst.Taint `json:"taints,omitempty"`
}

// CustomNodeResourceList is a list of CustomNodeResources.
type CustomNodeResourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []CustomNodeResource `json:"items"`
}

// DeepCopy returns an independent copy.
func (c *CustomNodeResource) DeepCopy() *CustomNodeResource {
	out := &CustomNodeResource{
		TypeMeta:   c.TypeMeta,
		ObjectMeta: *c.ObjectMeta.DeepCopy(),
		Status:     slices.Clone(c.Status),
	}
	for _, taint := range c.Spec.Taints {
		out.Spec.Taints = append(out.Spec.Taints, *taint.DeepCopy())
	}
	return out
}

// DeepCopyObject implements runtime.Object.
func (c *CustomNodeResource) DeepCopyObject() runtime.Object { return c.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *CustomNodeResourceList) DeepCopyObject() runtime.Object {
	out := &CustomNodeResourceList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopy())
	}
	return out
}

// AddToScheme registers CustomNodeResource.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(katalyst.SchemeGroupVersion, &CustomNodeResource{}, &CustomNodeResourceList{})
	metav1.AddToGroupVersion(scheme, katalyst.SchemeGroupVersion)
	return nil
}

// CustomNodeResources declares that the caller uses the kind.
func CustomNodeResources(crds *crd.Watcher) (*crd.Kind, error) {
	return crds.Kind(katalyst.SchemeGroupVersion.WithResource("customnoderesources"), &CustomNodeResource{})
}

// CustomNodeResourceMetadata stands for the named object in a request whose answer need not be decoded.
func CustomNodeResourceMetadata(name string) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}
	obj.SetGroupVersionKind(katalyst.SchemeGroupVersion.WithKind("CustomNodeResource"))
	return obj
}

// QoSLevel is the pod's Katalyst QoS level.
func QoSLevel(pod *corev1.Pod) consts.QoSLevel {
	if level := pod.Annotations[consts.PodAnnotationQoSLevelKey]; level != "" {
		return consts.QoSLevel(level)
	}
	return consts.QoSLevelSharedCores
}
