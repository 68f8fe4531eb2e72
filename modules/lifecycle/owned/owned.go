// Package owned edits the taints and labels that keelson keeps on objects that others write too.
// An annotation on the object lists which entries are keelson's, so that it never removes another's.
package owned

import (
	"encoding/json"
	"maps"
	"slices"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/modules/nodes"
)

const (
	// TaintsAnnotation lists the taints that keelson added.
	TaintsAnnotation = "keelson.io/taints"
	// LabelsAnnotation lists the keys of the labels that keelson copied from the Node.
	LabelsAnnotation = "keelson.io/node-labels"
)

// TaintChanges names taints as key:effect, or on a CustomNodeResource as key:effect:qosLevel.
type TaintChanges struct{ Added, Removed []string }

// Empty reports whether no taint was added or removed.
func (c TaintChanges) Empty() bool { return len(c.Added) == 0 && len(c.Removed) == 0 }

// Taints names the taints that keelson has on an object.
func Taints(obj metav1.Object) []string { return readList(obj, TaintsAnnotation) }

// Claim says that the named taints are keelson's, and no others.
func Claim(obj metav1.Object, ids []string) { writeList(obj, TaintsAnnotation, ids) }

// NodeTaintID is the name of a Node's taint in TaintsAnnotation.
func NodeTaintID(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }

// CNRTaintID is the name of a CustomNodeResource's taint in TaintsAnnotation. It is the same for the taint's older form.
func CNRTaintID(t katalyst.Taint) string {
	if t.Effect == nodes.ReclaimedTasksEffect {
		t.Effect = corev1.TaintEffectNoSchedule
		t.QoSLevel = consts.QoSLevelReclaimedCores
	}
	return NodeTaintID(t.Taint) + ":" + string(t.QoSLevel)
}

// WithNodeTaints returns a copy of the node on which keelson has exactly the wanted taints.
// The copy has its own annotations and taints, and shares the rest with the original.
func WithNodeTaints(node *corev1.Node, want []corev1.Taint) (*corev1.Node, TaintChanges) {
	edited := *node
	edited.Annotations = maps.Clone(node.Annotations)
	taints, changes := SetTaints(&edited, node.Spec.Taints, want, NodeTaintID)
	for i, taint := range taints {
		if slices.Contains(Taints(&edited), NodeTaintID(taint)) {
			taints[i].Value = agreedValue(want, taint)
		}
	}
	edited.Spec.Taints = taints
	return &edited, changes
}

// agreedValue is the value that all who want the taint give it. It is empty if they differ.
func agreedValue(want []corev1.Taint, taint corev1.Taint) string {
	same := slices.DeleteFunc(slices.Clone(want), func(other corev1.Taint) bool { return !other.MatchTaint(&taint) })
	if slices.ContainsFunc(same, func(other corev1.Taint) bool { return other.Value != same[0].Value }) {
		return ""
	}
	return same[0].Value
}

// SetTaints returns the object's taints with keelson's replaced by want, and updates TaintsAnnotation.
// A wanted taint that someone else has already added stays theirs.
func SetTaints[T any](obj metav1.Object, current, want []T, idOf func(T) string) ([]T, TaintChanges) {
	contains := func(taints []T, id string) bool {
		return slices.ContainsFunc(taints, func(t T) bool { return idOf(t) == id })
	}
	ownedBefore := Taints(obj)
	var result []T
	var changes TaintChanges
	for _, taint := range current {
		id := idOf(taint)
		if slices.Contains(ownedBefore, id) && !contains(want, id) {
			changes.Removed = append(changes.Removed, id)
		} else {
			result = append(result, taint)
		}
	}
	var ownedNow []string
	for _, taint := range want {
		id := idOf(taint)
		switch {
		case !contains(result, id):
			result = append(result, taint)
			changes.Added = append(changes.Added, id)
			ownedNow = append(ownedNow, id)
		case slices.Contains(ownedBefore, id):
			ownedNow = append(ownedNow, id)
		}
	}
	writeList(obj, TaintsAnnotation, ownedNow)
	return result, changes
}

// SetLabels replaces the labels that keelson copied earlier with want, and keeps all others.
func SetLabels(obj metav1.Object, want map[string]string) {
	others := maps.Clone(obj.GetLabels())
	for _, key := range readList(obj, LabelsAnnotation) {
		delete(others, key)
	}
	obj.SetLabels(labels.Merge(others, want))
	writeList(obj, LabelsAnnotation, slices.Collect(maps.Keys(want)))
}

// readList reads a damaged annotation as empty, so that nothing counts as ours.
func readList(obj metav1.Object, key string) []string {
	text, found := obj.GetAnnotations()[key]
	if !found {
		return nil
	}
	var items []string
	if err := json.Unmarshal([]byte(text), &items); err != nil {
		return nil
	}
	return items
}

func writeList(obj metav1.Object, key string, items []string) {
	annotations := obj.GetAnnotations()
	if len(items) == 0 {
		delete(annotations, key)
		obj.SetAnnotations(annotations)
		return
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(items)))
	text, _ := json.Marshal(sorted) // strings always encode
	obj.SetAnnotations(labels.Merge(annotations, labels.Set{key: string(text)}))
}
