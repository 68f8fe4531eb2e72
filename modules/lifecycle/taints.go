package lifecycle

import (
	"encoding/json"
	"fmt"
	"slices"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/nodes"
)

// ownedAnnotation lists the taints that keelson placed, so that it lifts no other.
const ownedAnnotation = "keelson.io/taints"

func identity(t katalyst.Taint) string { return fmt.Sprintf("%s:%s:%s", t.Key, t.Effect, t.QoSLevel) }

// setTaints makes want the set of taints that keelson holds on cnr.
func setTaints(cnr *nodes.CustomNodeResource, want []katalyst.Taint) (added, lifted []string) {
	was := readList(&cnr.ObjectMeta, ownedAnnotation)
	has := func(taints []katalyst.Taint, id string) bool {
		return slices.ContainsFunc(taints, func(t katalyst.Taint) bool { return identity(t) == id })
	}
	cnr.Spec.Taints = slices.DeleteFunc(cnr.Spec.Taints, func(t katalyst.Taint) bool {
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
		case !has(cnr.Spec.Taints, id):
			cnr.Spec.Taints = append(cnr.Spec.Taints, t)
			added, owned = append(added, id), append(owned, id)
		case slices.Contains(was, id):
			owned = append(owned, id)
		}
	}
	writeList(&cnr.ObjectMeta, ownedAnnotation, owned)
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
