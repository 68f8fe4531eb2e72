package controller

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/owned"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/lenient"
)

// CNRTaintPatch returns the patch that leaves keelson with exactly the wanted taints on a
// CustomNodeResource, or nil if it has them already. The patch fails if the object has changed.
//
// It never sends back a taint of someone else's. Our copy of such a taint lacks any field that
// we could not decode or do not know, and a merge patch would replace the whole list with our copy.
func CNRTaintPatch(cnr *nodes.CustomNodeResource, want []katalyst.Taint) (client.Patch, owned.TaintChanges, error) {
	edited := &nodes.CustomNodeResource{}
	edited.Annotations = maps.Clone(cnr.Annotations)
	taints, changes := owned.SetTaints(edited, cnr.Spec.Taints, want, owned.CNRTaintID)
	if changes.Empty() && maps.Equal(edited.Annotations, cnr.Annotations) {
		return nil, changes, nil
	}

	// With no taints there is nothing to lose. There may be no spec either, which only a merge patch can add to.
	if len(cnr.Spec.Taints) == 0 {
		edited.Spec.Taints = taints
		before := &nodes.CustomNodeResource{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: cnr.ResourceVersion, Annotations: cnr.Annotations},
		}
		edited.ResourceVersion = cnr.ResourceVersion
		data, err := clients.MergeFromWithOptimisticLock(before).Data(edited)
		return client.RawPatch(types.MergePatchType, data), changes, err
	}

	operations := []jsonpatch.Operation{jsonpatch.NewOperation("replace", "/metadata/resourceVersion", cnr.ResourceVersion)}
	// Going backwards keeps the remaining indexes valid.
	for i, taint := range slices.Backward(cnr.Spec.Taints) {
		if slices.Contains(changes.Removed, owned.CNRTaintID(taint)) {
			operations = append(operations, jsonpatch.NewOperation("remove", fmt.Sprint("/spec/taints/", i), nil))
		}
	}
	for _, taint := range taints {
		if slices.Contains(changes.Added, owned.CNRTaintID(taint)) {
			operations = append(operations, jsonpatch.NewOperation("add", "/spec/taints/-", taint))
		}
	}
	operations = append(operations, annotationOperation(cnr, edited.Annotations[owned.TaintsAnnotation]))
	data, err := json.Marshal(operations)
	return client.RawPatch(types.JSONPatchType, data), changes, err
}

// annotationOperation sets the annotation that lists our taints, or removes it if value is empty.
func annotationOperation(cnr *nodes.CustomNodeResource, value string) jsonpatch.Operation {
	stored := len(cnr.Annotations)
	if lenient.Fault(cnr) != nil {
		stored-- // the fault is kept in an annotation that exists only in memory
	}
	path := "/metadata/annotations/" + strings.ReplaceAll(owned.TaintsAnnotation, "/", "~1")
	switch {
	case value == "":
		return jsonpatch.NewOperation("remove", path, nil)
	case stored == 0:
		return jsonpatch.NewOperation("add", "/metadata/annotations", map[string]string{owned.TaintsAnnotation: value})
	default:
		return jsonpatch.NewOperation("add", path, value)
	}
}
