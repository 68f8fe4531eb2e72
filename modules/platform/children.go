package platform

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
)

// NameTakenError says that a child's name belongs to an object that is not ours.
type NameTakenError struct{ Kind, Name string }

func (e *NameTakenError) Error() string {
	return fmt.Sprintf("%s %s exists and was not made by keelson for this owner; it is left alone", e.Kind, e.Name)
}

// Children writes the objects that a module's resources own.
type Children struct {
	client client.Client
	live   client.Reader
	owner  client.FieldOwner

	mu sync.Mutex
	// applied lets a pass with nothing to change send no request.
	applied map[client.ObjectKey]map[childKey]receipt
}

type childKey struct{ kind, name string }

type receipt struct {
	digest     [sha256.Size]byte
	version    string
	generation int64
}

// NewChildren returns a writer whose field owner is named after the module.
func NewChildren(cached client.Client, live client.Reader, module string) *Children {
	return &Children{
		client: cached, live: live, owner: client.FieldOwner("keelson-" + module),
		applied: map[client.ObjectKey]map[childKey]receipt{},
	}
}

// Claim marks child as ours and as owned by parent.
func (c *Children) Claim(parent, child client.Object) error {
	child.SetLabels(labels.Merge(child.GetLabels(), labels.Set{ManagedLabel: "true"}))
	return controllerutil.SetControllerReference(parent, child, c.client.Scheme())
}

// Get reads the child that into names. A cache miss proves nothing, so it is
// checked against the API server.
func (c *Children) Get(ctx context.Context, parent, into client.Object) (found bool, err error) {
	key := client.ObjectKeyFromObject(into)
	// Decoding would keep what the live object lacks, such as an owner.
	into.SetOwnerReferences(nil)
	into.SetLabels(nil)
	if err = c.client.Get(ctx, key, into); apierrors.IsNotFound(err) {
		err = c.live.Get(ctx, key, into)
	}
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	if !metav1.IsControlledBy(into, parent) {
		gvk, _ := apiutil.GVKForObject(into, c.client.Scheme())
		return true, &NameTakenError{Kind: gvk.Kind, Name: key.Name}
	}
	return true, nil
}

// Apply makes the child exist as given. Fields that others added stay.
func (c *Children) Apply(ctx context.Context, parent, child client.Object) error {
	if err := c.Claim(parent, child); err != nil {
		return err
	}
	manifest, err := c.manifest(child)
	if err != nil {
		return err
	}
	data, err := manifest.MarshalJSON()
	if err != nil {
		return err
	}
	current, err := c.blank(manifest.GroupVersionKind(), child)
	if err != nil {
		return err
	}
	found, err := c.Get(ctx, parent, current)
	if err != nil {
		return err
	}
	key, digest := childKey{manifest.GetKind(), child.GetName()}, sha256.Sum256(data)
	if last, ok := c.receipt(parent, key); found && ok && last.digest == digest {
		if order, err := resourceversion.CompareResourceVersion(current.GetResourceVersion(), last.version); err == nil && order <= 0 {
			return nil
		}
	}
	if err := c.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(manifest), c.owner, client.ForceOwnership); err != nil {
		return fmt.Errorf("apply %s %s: %w", key.kind, key.name, err)
	}
	c.remember(parent, key, receipt{digest: digest, version: manifest.GetResourceVersion()})
	return nil
}

// Replace creates want, or updates live to it. It is for workloads, where a field
// that another manager once set must not linger, as it would after an apply.
// want is an edited copy of live, or new if live is nil.
func Replace[T interface {
	client.Object
	comparable
}](ctx context.Context, c *Children, parent client.Object, live, want T,
) error {
	if err := c.Claim(parent, want); err != nil {
		return err
	}
	manifest, err := c.manifest(want)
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
	key, digest := childKey{manifest.GetKind(), want.GetName()}, sha256.Sum256(data)
	var absent T
	if live == absent {
		err = c.client.Create(ctx, want, c.owner)
	} else if last, _ := c.receipt(parent, key); last.digest != digest || last.generation != live.GetGeneration() ||
		!maps.Equal(live.GetLabels(), want.GetLabels()) || !maps.Equal(live.GetAnnotations(), want.GetAnnotations()) {
		err = c.client.Update(ctx, want, c.owner)
	}
	if err != nil {
		return fmt.Errorf("write %s %s: %w", key.kind, key.name, err)
	}
	c.remember(parent, key, receipt{digest: digest, generation: want.GetGeneration()})
	return nil
}

// Remove deletes the child of that name and type, if the cache shows it as parent's.
func (c *Children) Remove(ctx context.Context, parent, child client.Object) error {
	if err := c.client.Get(ctx, client.ObjectKeyFromObject(child), child); err != nil || !metav1.IsControlledBy(child, parent) {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(c.client.Delete(ctx, child, client.Preconditions{UID: new(child.GetUID())}))
}

// Forget frees what is remembered about the children of a deleted parent.
func (c *Children) Forget(parent client.ObjectKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.applied, parent)
}

func (c *Children) manifest(child client.Object) (*unstructured.Unstructured, error) {
	gvk, kindErr := apiutil.GVKForObject(child, c.client.Scheme())
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(child)
	delete(content, "status")
	manifest := &unstructured.Unstructured{Object: content}
	manifest.SetGroupVersionKind(gvk)
	return manifest, errors.Join(kindErr, err)
}

// blank returns an empty object with child's name, of the type that the cache holds.
func (c *Children) blank(gvk schema.GroupVersionKind, child client.Object) (client.Object, error) {
	var blank client.Object = ConfigMapMetadata()
	if gvk != blank.GetObjectKind().GroupVersionKind() {
		typed, err := c.client.Scheme().New(gvk)
		if err != nil {
			return nil, err
		}
		blank = typed.(client.Object)
	}
	blank.SetNamespace(child.GetNamespace())
	blank.SetName(child.GetName())
	return blank, nil
}

func (c *Children) receipt(parent client.Object, key childKey) (receipt, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, ok := c.applied[client.ObjectKeyFromObject(parent)][key]
	return r, ok
}

func (c *Children) remember(parent client.Object, key childKey, r receipt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	parentKey := client.ObjectKeyFromObject(parent)
	if c.applied[parentKey] == nil {
		c.applied[parentKey] = map[childKey]receipt{}
	}
	c.applied[parentKey][key] = r
}
