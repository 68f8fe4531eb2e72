package ray

import (
	"path"
	"slices"
	"strconv"
	"strings"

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

func (p pointer) key(name string) pointer {
	return p + "/" + pointer(strings.NewReplacer("~", "~0", "/", "~1").Replace(name))
}

func (p pointer) parent() pointer { return pointer(path.Dir(string(p))) }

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

// entry sets one key of a map of labels or annotations.
func (p *patch) entry(at pointer, have map[string]string, key, value string) {
	if have == nil {
		set(p, at, map[string]string{key: value})
	} else if have[key] != value {
		set(p, at.key(key), value)
	}
}

func (p *patch) remove(at pointer) {
	*p = append(*p, jsonpatch.NewOperation("remove", string(at), nil))
}

func (p *patch) removeEntry(at pointer, have map[string]string, key string) {
	if _, found := have[key]; found {
		p.remove(at.key(key))
	}
}

// removeAll removes the entries that match, and the list itself if that empties it.
func removeAll[T any](p *patch, at pointer, have []T, matches func(T) bool) {
	if len(have) > 0 && !slices.ContainsFunc(have, func(entry T) bool { return !matches(entry) }) {
		p.remove(at)
		return
	}
	for i, entry := range slices.Backward(have) {
		if matches(entry) {
			p.remove(at.index(i))
		}
	}
}
