package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"github.com/kubewharf/katalyst-api/pkg/consts"
	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/owned"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/lenient"
)

// SetCNRTaints leaves keelson with exactly the wanted taints on a CustomNodeResource.
//
// The CRD in Katalyst's charts has no qosLevel. The API server would drop that field and store a taint
// for all pods, which we would not recognise. So it is told to refuse instead, and then gets the older form.
func SetCNRTaints(ctx context.Context, c client.Client, cnr *nodes.CustomNodeResource, want []katalyst.Taint) (owned.TaintChanges, error) {
	changes, err := patchCNRTaints(ctx, c, cnr, want)
	if err != nil && strings.Contains(err.Error(), "unknown field") && strings.Contains(err.Error(), "qosLevel") {
		return patchCNRTaints(ctx, c, cnr, olderForm(want))
	}
	return changes, err
}

func patchCNRTaints(ctx context.Context, c client.Client, cnr *nodes.CustomNodeResource, want []katalyst.Taint) (owned.TaintChanges, error) {
	patch, changes, err := cnrTaintPatch(cnr, want)
	if err != nil || patch == nil {
		return changes, err
	}
	// A client for metadata only would not pass the option on.
	target := &unstructured.Unstructured{}
	target.SetGroupVersionKind(katalyst.SchemeGroupVersion.WithKind("CustomNodeResource"))
	target.SetName(cnr.Name)
	err = c.Patch(ctx, target, patch, client.FieldValidation(metav1.FieldValidationStrict))
	if !apierrors.IsInvalid(err) {
		return changes, err
	}
	// The API server applies a JSON patch before it compares versions. So a patch that was made from an
	// older copy, and removes what has gone already, is called invalid. A patch of the version alone tells which it was.
	onlyVersion := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, cnr.ResourceVersion))
	return changes, cmp.Or(c.Patch(ctx, target, onlyVersion, client.DryRunAll), err)
}

// olderForm changes only the taints that the older CRD can express.
func olderForm(taints []katalyst.Taint) []katalyst.Taint {
	older := slices.Clone(taints)
	for i, taint := range older {
		if taint.Effect == corev1.TaintEffectNoSchedule && taint.QoSLevel == consts.QoSLevelReclaimedCores {
			older[i].Effect = nodes.ReclaimedTasksEffect
			older[i].QoSLevel = ""
		}
	}
	return older
}

// ownedWithPruned adds to the names of our taints those that they have if their qosLevel was dropped.
// Nothing asks for a taint of such a name, so each is removed.
func ownedWithPruned(cnr *nodes.CustomNodeResource) []string {
	ids := owned.Taints(cnr)
	for _, id := range owned.Taints(cnr) {
		if !slices.ContainsFunc(cnr.Spec.Taints, func(t katalyst.Taint) bool { return owned.CNRTaintID(t) == id }) {
			ids = append(ids, id[:strings.LastIndex(id, ":")+1])
		}
	}
	return ids
}

// cnrTaintPatch returns the patch that leaves keelson with exactly the wanted taints on a
// CustomNodeResource, or nil if it has them already. The patch fails if the object has changed.
//
// It never sends back a taint of someone else's. Our copy of such a taint lacks any field that
// we could not decode or do not know, and a merge patch would replace the whole list with our copy.
func cnrTaintPatch(cnr *nodes.CustomNodeResource, want []katalyst.Taint) (client.Patch, owned.TaintChanges, error) {
	edited := &nodes.CustomNodeResource{}
	edited.Annotations = maps.Clone(cnr.Annotations)
	owned.Claim(edited, ownedWithPruned(cnr))
	taints, changes := owned.SetTaints(edited, cnr.Spec.Taints, want, owned.CNRTaintID)
	if changes.Empty() && maps.Equal(edited.Annotations, cnr.Annotations) {
		return nil, changes, nil
	}

	// With no taints there is nothing to lose. There may be no spec either, which only a merge patch can add to.
	if len(cnr.Spec.Taints) == 0 {
		patch, err := firstTaintsPatch(cnr.ResourceVersion, taints, edited.Annotations[owned.TaintsAnnotation])
		return patch, changes, err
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
			operations = append(operations, jsonpatch.NewOperation("add", "/spec/taints/-", writtenTaint(taint)))
		}
	}
	operations = append(operations, annotationOperation(cnr, edited.Annotations[owned.TaintsAnnotation]))
	data, err := json.Marshal(operations)
	return client.RawPatch(types.JSONPatchType, data), changes, err
}

// writtenTaint leaves out an empty qosLevel, which the older CRD does not know.
type writtenTaint struct {
	corev1.Taint
	QoSLevel consts.QoSLevel `json:"qosLevel,omitempty"`
}

// firstTaintsPatch removes the annotation that lists our taints if its value is empty.
func firstTaintsPatch(resourceVersion string, taints []katalyst.Taint, annotation string) (client.Patch, error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			Taints []writtenTaint `json:"taints"`
		} `json:"spec,omitzero"`
	}
	patch.Metadata.ResourceVersion = resourceVersion
	patch.Metadata.Annotations = map[string]*string{owned.TaintsAnnotation: nil}
	if annotation != "" {
		patch.Metadata.Annotations[owned.TaintsAnnotation] = &annotation
	}
	for _, taint := range taints {
		patch.Spec.Taints = append(patch.Spec.Taints, writtenTaint(taint))
	}
	data, err := json.Marshal(patch)
	return client.RawPatch(types.MergePatchType, data), err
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
