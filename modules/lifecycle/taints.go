package lifecycle

import (
	"encoding/json"
	"slices"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ownedAnnotation lists the taints that keelson placed, so that it lifts no other.
const ownedAnnotation = "keelson.io/taints"

func nodeTaintID(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }

func cnrTaintID(t katalyst.Taint) string { return nodeTaintID(t.Taint) + ":" + string(t.QoSLevel) }

// setTaints makes want the set of taints that keelson holds on an object.
func setTaints[T any](meta *metav1.ObjectMeta, taints *[]T, want []T, identity func(T) string) (added, lifted []string) {
	was := readList(meta, ownedAnnotation)
	has := func(taints []T, id string) bool {
		return slices.ContainsFunc(taints, func(t T) bool { return identity(t) == id })
	}
	*taints = slices.DeleteFunc(*taints, func(t T) bool {
		id := identity(t)
		stale := slices.Contains(was, id) && !has(want, id)
		if stale {
			lifted = append(lifted, id)
		}
		return stale
	})
	var owned []string
	for _, t := range want {
		switch id := identity(t); {
		case !has(*taints, id):
			*taints = append(*taints, t)
			added, owned = append(added, id), append(owned, id)
		case slices.Contains(was, id):
			owned = append(owned, id)
		}
	}
	writeList(meta, ownedAnnotation, owned)
	return added, lifted
}

// readList reads a damaged annotation as empty, so that nothing counts as ours.
func readList(meta *metav1.ObjectMeta, key string) (items []string) {
	if text, ok := meta.Annotations[key]; !ok || json.Unmarshal([]byte(text), &items) != nil {
		return nil
	}
	return items
}

func writeList(meta *metav1.ObjectMeta, key string, items []string) {
	if len(items) == 0 {
		delete(meta.Annotations, key)
		return
	}
	text, _ := json.Marshal(slices.Compact(slices.Sorted(slices.Values(items)))) // strings always encode
	metav1.SetMetaDataAnnotation(meta, key, string(text))
}
