// Package children writes the objects that a module's resources own.
package children

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

// NameTakenError says that a child's name belongs to an object that is not ours.
type NameTakenError struct{ Kind, Name string }

func (e *NameTakenError) Error() string {
	return fmt.Sprintf("%s %s exists and was not made by keelson for this owner; it is left alone", e.Kind, e.Name)
}

// Writer writes one module's children, and records each change in its action log.
type Writer struct {
	client  client.Client
	live    client.Reader
	owner   client.FieldOwner
	actions actionlog.Log

	mu sync.Mutex
	// written holds the last write to each child of each parent, so that a pass with nothing to change sends no request.
	written map[client.ObjectKey]map[childKey]write
}

type childKey struct{ kind, name string }

// write is a digest of what was sent, and the resource version or the generation that resulted.
type write struct {
	digest     [sha256.Size]byte
	version    string
	generation int64
}

// NewWriter returns a Writer whose field owner is named after the module.
func NewWriter(cached client.Client, live client.Reader, actions actionlog.Log, module string) *Writer {
	return &Writer{
		client:  cached,
		live:    live,
		owner:   client.FieldOwner("keelson-" + module),
		actions: actions,
		written: map[client.ObjectKey]map[childKey]write{},
	}
}

// Claim marks child as ours and as owned by parent.
func (w *Writer) Claim(parent, child client.Object) error {
	child.SetLabels(labels.Merge(child.GetLabels(), labels.Set{informers.ManagedLabel: "true"}))
	return controllerutil.SetControllerReference(parent, child, w.client.Scheme())
}

// Get reads the child that into names. A cache miss proves nothing, so it is
// checked against the API server.
func (w *Writer) Get(ctx context.Context, parent, into client.Object) (found bool, err error) {
	key := client.ObjectKeyFromObject(into)
	// Decoding would keep what the live object lacks, such as an owner.
	into.SetOwnerReferences(nil)
	into.SetLabels(nil)
	err = w.client.Get(ctx, key, into)
	if apierrors.IsNotFound(err) {
		err = w.live.Get(ctx, key, into)
	}
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	if !metav1.IsControlledBy(into, parent) {
		gvk, _ := apiutil.GVKForObject(into, w.client.Scheme())
		return true, &NameTakenError{Kind: gvk.Kind, Name: key.Name}
	}
	return true, nil
}

// Apply makes the child exist as given. Fields that others added stay.
func (w *Writer) Apply(ctx context.Context, parent, child client.Object) error {
	if err := w.Claim(parent, child); err != nil {
		return err
	}
	manifest, err := w.manifest(child)
	if err != nil {
		return err
	}
	data, err := manifest.MarshalJSON()
	if err != nil {
		return err
	}
	current, err := w.blank(manifest.GroupVersionKind(), child)
	if err != nil {
		return err
	}
	found, err := w.Get(ctx, parent, current)
	if err != nil {
		return err
	}
	key := childKey{kind: manifest.GetKind(), name: child.GetName()}
	digest := sha256.Sum256(data)
	last := w.lastWrite(parent, key)
	if found && last.digest == digest && !isNewer(current.GetResourceVersion(), last.version) {
		return nil
	}
	if err := w.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(manifest), w.owner, client.ForceOwnership); err != nil {
		return fmt.Errorf("apply %s %s: %w", key.kind, key.name, err)
	}
	w.remember(parent, key, write{digest: digest, version: manifest.GetResourceVersion()})

	// An apply that changes nothing returns the version that the object had already.
	unchanged := manifest.GetResourceVersion() == current.GetResourceVersion() || manifest.GetResourceVersion() == last.version
	switch {
	case !found:
		w.record(parent, child, "Create")
	case !unchanged:
		w.record(parent, child, "Update")
	}
	return nil
}

// isNewer is also true for versions that cannot be compared.
func isNewer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err != nil || order > 0
}

func (w *Writer) record(parent, child client.Object, action string) {
	gvk, _ := apiutil.GVKForObject(parent, w.client.Scheme())
	w.actions.Record(child, action, "to match "+gvk.Kind+" "+parent.GetName())
}

// Replace creates want, or updates live to it. It is for workloads, where a field
// that another manager once set must not linger, as it would after an apply.
// want is an edited copy of live, or new if live is nil.
func Replace[T interface {
	client.Object
	comparable
}](ctx context.Context, w *Writer, parent client.Object, live, want T,
) error {
	if err := w.Claim(parent, want); err != nil {
		return err
	}
	manifest, err := w.manifest(want)
	if err != nil {
		return err
	}
	// Status changes the resource version and is no reason to write, so the generation counts.
	manifest.SetResourceVersion("")
	manifest.SetGeneration(0)
	data, err := manifest.MarshalJSON()
	if err != nil {
		return err
	}
	key := childKey{kind: manifest.GetKind(), name: want.GetName()}
	digest := sha256.Sum256(data)
	last := w.lastWrite(parent, key)

	var absent T
	switch {
	case live == absent:
		if err := w.client.Create(ctx, want, w.owner); err != nil {
			return fmt.Errorf("write %s %s: %w", key.kind, key.name, err)
		}
		w.record(parent, want, "Create")
	case last.digest != digest || last.generation != live.GetGeneration() || !sameLabelsAndAnnotations(live, want):
		before := want.GetResourceVersion()
		if err := w.client.Update(ctx, want, w.owner); err != nil {
			return fmt.Errorf("write %s %s: %w", key.kind, key.name, err)
		}
		if want.GetResourceVersion() != before {
			w.record(parent, want, "Update")
		}
	}
	w.remember(parent, key, write{digest: digest, generation: want.GetGeneration()})
	return nil
}

func sameLabelsAndAnnotations(a, b client.Object) bool {
	return maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
}

// Remove deletes the child of that name and type, if the cache shows it as parent's.
func (w *Writer) Remove(ctx context.Context, parent, child client.Object) error {
	if err := w.client.Get(ctx, client.ObjectKeyFromObject(child), child); err != nil {
		return client.IgnoreNotFound(err)
	}
	if !metav1.IsControlledBy(child, parent) {
		return nil
	}
	if err := w.client.Delete(ctx, child, client.Preconditions{UID: new(child.GetUID())}); err != nil {
		return client.IgnoreNotFound(err)
	}
	if child.GetDeletionTimestamp() == nil {
		w.record(parent, child, "Delete")
	}
	return nil
}

// Forget frees what is remembered about the children of a deleted parent.
func (w *Writer) Forget(parent client.ObjectKey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.written, parent)
}

func (w *Writer) manifest(child client.Object) (*unstructured.Unstructured, error) {
	gvk, kindErr := apiutil.GVKForObject(child, w.client.Scheme())
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(child)
	delete(content, "status")
	manifest := &unstructured.Unstructured{Object: content}
	manifest.SetGroupVersionKind(gvk)
	return manifest, errors.Join(kindErr, err)
}

// blank returns an empty object with child's name, of the type that the cache holds.
func (w *Writer) blank(gvk schema.GroupVersionKind, child client.Object) (client.Object, error) {
	var blank client.Object = informers.ConfigMapMetadata()
	if gvk != blank.GetObjectKind().GroupVersionKind() {
		typed, err := w.client.Scheme().New(gvk)
		if err != nil {
			return nil, err
		}
		blank = typed.(client.Object)
	}
	blank.SetNamespace(child.GetNamespace())
	blank.SetName(child.GetName())
	return blank, nil
}

// lastWrite is the zero value for a child that has not been written.
func (w *Writer) lastWrite(parent client.Object, key childKey) write {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.written[client.ObjectKeyFromObject(parent)][key]
}

func (w *Writer) remember(parent client.Object, key childKey, last write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	parentKey := client.ObjectKeyFromObject(parent)
	if w.written[parentKey] == nil {
		w.written[parentKey] = map[childKey]write{}
	}
	w.written[parentKey][key] = last
}
