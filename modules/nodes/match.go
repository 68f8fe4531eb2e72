package nodes

import (
	"fmt"
	"strconv"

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
	internal := &core.Node{ObjectMeta: node.ObjectMeta, Spec: core.NodeSpec{Unschedulable: node.Spec.Unschedulable}}
	return upstream.NodeToSelectableFields(internal)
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

func parseQuery(opts metav1.ListOptions) (query, error) {
	label, err := labels.Parse(opts.LabelSelector)
	if err != nil {
		return query{}, apierrors.NewBadRequest("label selector: " + err.Error())
	}
	field, err := fields.ParseSelector(opts.FieldSelector)
	if err != nil {
		return query{}, apierrors.NewBadRequest("field selector: " + err.Error())
	}
	// The predicate alone would take an unknown field for an empty one.
	for _, requirement := range field.Requirements() {
		if !NodeToSelectableFields(&corev1.Node{}).Has(requirement.Field) {
			return query{}, apierrors.NewBadRequest(fmt.Sprintf(
				"field selector: %q is not supported; use metadata.name or spec.unschedulable", requirement.Field))
		}
	}
	exact := opts.ResourceVersionMatch == metav1.ResourceVersionMatchExact
	if opts.Continue != "" || opts.SendInitialEvents != nil || exact {
		return query{}, apierrors.NewBadRequest("continue, sendInitialEvents and an exact resourceVersion are not supported")
	}
	version, err := parseVersion(opts.ResourceVersion)
	if err != nil {
		return query{}, err
	}
	return query{predicate: MatchNode(label, field), version: version}, nil
}

func (q *query) matches(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	matches, _ := q.predicate.Matches(node) // it fails only for other types
	return matches
}

// parseVersion reads a resourceVersion as the API server does: "" and "0" both mean any version.
func parseVersion(text string) (uint64, error) {
	version, err := storage.APIObjectVersioner{}.ParseResourceVersion(text)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("resourceVersion %q is not a number", text))
	}
	return version, nil
}

func formatVersion(version uint64) string { return strconv.FormatUint(version, 10) }
