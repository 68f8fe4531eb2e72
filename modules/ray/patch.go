package ray

import (
	"strconv"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// patch is built entry by entry. A diff of typed objects would rewrite the
// user's own entries, and with them move or drop fields that our types lack.
type patch []jsonpatch.Operation

// pointer is a JSON pointer.
type pointer string

func (p pointer) index(i int) pointer { return p + pointer("/"+strconv.Itoa(i)) }

func set[T any](p *patch, at pointer, value T) {
	*p = append(*p, jsonpatch.NewOperation("add", string(at), value))
}

// upsert makes every entry of have that shares a key with one of want equal to
// it, and adds the rest of want at where: "0" for the front, "-" for the end.
func upsert[T any](p *patch, at, where pointer, have []T, key func(T) string, want ...T) {
	if len(have) == 0 {
		set(p, at, want)
		return
	}
	for _, entry := range want {
		found := false
		for i, existing := range have {
			if key(existing) != key(entry) {
				continue
			}
			found = true
			if !equality.Semantic.DeepEqual(existing, entry) {
				*p = append(*p, jsonpatch.NewOperation("replace", string(at.index(i)), entry))
			}
		}
		if !found {
			set(p, at+"/"+where, entry)
		}
	}
}

func (p *patch) env(container pointer, have []corev1.EnvVar, want ...corev1.EnvVar) {
	upsert(p, container+"/env", "-", have, func(e corev1.EnvVar) string { return e.Name }, want...)
}

func (p *patch) mount(container pointer, have []corev1.VolumeMount, want corev1.VolumeMount) {
	upsert(p, container+"/volumeMounts", "-", have, func(m corev1.VolumeMount) string { return m.MountPath }, want)
}
