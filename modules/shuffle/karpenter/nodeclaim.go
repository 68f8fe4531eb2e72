// Package karpenter follows which nodes Karpenter wants to replace.
package karpenter

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// NodeClaim is the little that keelson reads of Karpenter's kind. Karpenter's own types would bring all of its dependencies.
type NodeClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Status            NodeClaimStatus `json:"status,omitzero"`
}

// NodeClaimStatus is a part of a NodeClaim.
type NodeClaimStatus struct {
	NodeName   string             `json:"nodeName,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeClaimList is a list of NodeClaim.
type NodeClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []NodeClaim `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (c *NodeClaim) DeepCopyObject() runtime.Object {
	status := NodeClaimStatus{NodeName: c.Status.NodeName, Conditions: slices.Clone(c.Status.Conditions)}
	return &NodeClaim{TypeMeta: c.TypeMeta, ObjectMeta: *c.DeepCopy(), Status: status}
}

// DeepCopyObject implements runtime.Object.
func (l *NodeClaimList) DeepCopyObject() runtime.Object {
	out := &NodeClaimList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*NodeClaim))
	}
	return out
}

// NodeClaims names the kind's resource.
func NodeClaims() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}
}

// AddToScheme registers NodeClaim.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(NodeClaims().GroupVersion(), &NodeClaim{}, &NodeClaimList{})
	metav1.AddToGroupVersion(scheme, NodeClaims().GroupVersion())
	return nil
}

// Drift is the set of drifted nodes. The zero value is empty, and it is safe for concurrent use.
type Drift struct{ nodes sync.Map }

// Has reports whether Karpenter has marked the node as drifted.
func (d *Drift) Has(node string) bool {
	_, drifted := d.nodes.Load(node)
	return drifted
}

// Set notes a NodeClaim, and reports whether that changes the set.
func (d *Drift) Set(claim *NodeClaim) (changed bool) {
	if claim.Status.NodeName == "" || !meta.IsStatusConditionTrue(claim.Status.Conditions, "Drifted") {
		return d.Remove(claim)
	}
	_, known := d.nodes.LoadOrStore(claim.Status.NodeName, true)
	return !known
}

// Remove is Set for a NodeClaim that is gone.
func (d *Drift) Remove(claim *NodeClaim) (changed bool) {
	_, changed = d.nodes.LoadAndDelete(claim.Status.NodeName)
	return changed
}
