package nodes

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/kubernetes/pkg/apis/core"
	upstream "k8s.io/kubernetes/pkg/registry/core/node"
)

// NodeToSelectableFields returns the fields that a selector may name.
func NodeToSelectableFields(node *corev1.Node) fields.Set {
	return upstream.NodeToSelectableFields(&core.Node{ObjectMeta: node.ObjectMeta, Spec: core.NodeSpec{Unschedulable: node.Spec.Unschedulable}})
}

// MatchNode is Kubernetes' predicate, for the Node type that clients have.
func MatchNode(label labels.Selector, field fields.Selector) storage.SelectionPredicate {
	predicate := upstream.MatchNode(label, field)
	predicate.GetAttrs = func(obj runtime.Object) (labels.Set, fields.Set, error) {
		node, ok := obj.(*corev1.Node)
		if !ok {
			return nil, nil, fmt.Errorf("%T is not a Node", obj)
		}
		return node.Labels, NodeToSelectableFields(node), nil
	}
	return predicate
}

// query is a list or watch request that has been checked.
type query struct {
	predicate storage.SelectionPredicate
	version   uint64
}

func parseQuery(opts metav1.ListOptions) (q query, err error) {
	label, err := labels.Parse(opts.LabelSelector)
	if err != nil {
		return q, apierrors.NewBadRequest("label selector: " + err.Error())
	}
	field, err := fields.ParseSelector(opts.FieldSelector)
	if err != nil {
		return q, apierrors.NewBadRequest("field selector: " + err.Error())
	}
	// The predicate alone would take an unknown field for an empty one.
	for _, requirement := range field.Requirements() {
		if !NodeToSelectableFields(&corev1.Node{}).Has(requirement.Field) {
			return q, apierrors.NewBadRequest(fmt.Sprintf("field selector: %q is not supported; use metadata.name or spec.unschedulable", requirement.Field))
		}
	}
	if opts.Continue != "" || opts.SendInitialEvents != nil || opts.ResourceVersionMatch == metav1.ResourceVersionMatchExact {
		return q, apierrors.NewBadRequest("continue, sendInitialEvents and an exact resourceVersion are not supported")
	}
	q.predicate = MatchNode(label, field)
	q.version, err = parseVersion(opts.ResourceVersion)
	return q, err
}

func (q *query) matches(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	matches, _ := q.predicate.Matches(node) // it fails only for other types
	return matches
}
