package profile

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Patch is a JSON patch. It is built one operation at a time, because a diff of typed objects would rewrite the
// author's own list items, and so move or drop the fields that keelson's Go types lack.
type Patch []jsonpatch.Operation

// pointer is a JSON pointer.
type pointer string

// listEnd is the last element of a pointer that adds an item to a list.
type listEnd string

const (
	atFront listEnd = "0"
	atBack  listEnd = "-"
)

func (p pointer) index(i int) pointer {
	return p + "/" + pointer(strconv.Itoa(i))
}

func (p pointer) key(name string) pointer {
	return p + "/" + pointer(strings.NewReplacer("~", "~0", "/", "~1").Replace(name))
}

func (p pointer) parent() pointer {
	return pointer(path.Dir(string(p)))
}

// set adds a field or a list item. It overwrites a field that exists.
func (p *Patch) set(at pointer, value any) {
	*p = append(*p, jsonpatch.NewOperation("add", string(at), value))
}

func (p *Patch) replace(at pointer, value any) {
	*p = append(*p, jsonpatch.NewOperation("replace", string(at), value))
}

func (p *Patch) remove(at pointer) {
	*p = append(*p, jsonpatch.NewOperation("remove", string(at), nil))
}

// SetName gives the object a name.
func (p *Patch) SetName(name string) {
	p.set("/metadata/name", name)
}

// addsListItem reports whether the patch adds an item to a list that exists.
func (p *Patch) addsListItem() bool {
	return slices.ContainsFunc(*p, func(op jsonpatch.Operation) bool {
		end := listEnd(path.Base(op.Path))
		return op.Operation == "add" && (end == atFront || end == atBack)
	})
}

// upsert makes a list contain the wanted items. It overwrites each existing item that has the key of a wanted one,
// and adds the other wanted items at one end.
func upsert[T any](p *Patch, list pointer, end listEnd, existing []T, key func(T) string, wanted ...T) {
	if len(existing) == 0 {
		p.set(list, wanted)
		return
	}
	for _, want := range wanted {
		found := false
		for i, item := range existing {
			if key(item) != key(want) {
				continue
			}
			found = true
			if !equality.Semantic.DeepEqual(item, want) {
				p.replace(list.index(i), want)
			}
		}
		if !found {
			p.set(list+"/"+pointer(end), want)
		}
	}
}

func (p *Patch) upsertContainer(list pointer, end listEnd, existing []corev1.Container, wanted corev1.Container) {
	upsert(p, list, end, existing, func(c corev1.Container) string { return c.Name }, wanted)
}

func (p *Patch) upsertEnv(container pointer, existing []corev1.EnvVar, wanted ...corev1.EnvVar) {
	upsert(p, container+"/env", atBack, existing, func(e corev1.EnvVar) string { return e.Name }, wanted...)
}

func (p *Patch) upsertMount(container pointer, existing []corev1.VolumeMount, wanted corev1.VolumeMount) {
	mountPath := func(m corev1.VolumeMount) string { return m.MountPath }
	upsert(p, container+"/volumeMounts", atBack, existing, mountPath, wanted)
}

// removeItems removes the items of a list that match. If all of them do, it removes the list.
func removeItems[T any](p *Patch, list pointer, existing []T, matches func(T) bool) {
	var indexes []int
	for i, item := range existing {
		if matches(item) {
			indexes = append(indexes, i)
		}
	}
	if len(indexes) > 0 && len(indexes) == len(existing) {
		p.remove(list)
		return
	}
	// Each removal shifts the items that follow it.
	for _, i := range slices.Backward(indexes) {
		p.remove(list.index(i))
	}
}

// setKey sets one label or annotation.
func (p *Patch) setKey(at pointer, existing map[string]string, key, value string) {
	if existing == nil {
		p.set(at, map[string]string{key: value})
	} else if existing[key] != value {
		p.set(at.key(key), value)
	}
}

// removeKey removes one label or annotation.
func (p *Patch) removeKey(at pointer, existing map[string]string, key string) {
	if _, found := existing[key]; found {
		p.remove(at.key(key))
	}
}
