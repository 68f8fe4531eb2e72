// Package manifest reads and applies YAML manifests.
package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Parse returns the objects of a YAML stream.
func Parse(data []byte) (objects []*unstructured.Unstructured, _ error) {
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data))
	for {
		obj := &unstructured.Unstructured{}
		err := decoder.Decode(&obj)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, err
		}
		if obj != nil && len(obj.Object) > 0 {
			objects = append(objects, obj)
		}
	}
}

// Read returns the objects of the files that match a pattern.
func Read(files fs.FS, pattern string) (objects []*unstructured.Unstructured, _ error) {
	names, err := fs.Glob(files, pattern)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no file matches %s", pattern)
	}
	for _, name := range names {
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return nil, err
		}
		parsed, err := Parse(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		objects = append(objects, parsed...)
	}
	return objects, nil
}

// Apply does a server-side apply, and leaves obj as it is.
func Apply(ctx context.Context, c client.Client, obj *unstructured.Unstructured) error {
	desired := client.ApplyConfigurationFromUnstructured(obj.DeepCopy())
	err := c.Apply(ctx, desired, client.FieldOwner("keelson-sandbox"), client.ForceOwnership)
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	return nil
}

// InstallCRD creates a CRD and waits until its kind is served.
func InstallCRD(ctx context.Context, c client.Client, crd *unstructured.Unstructured) error {
	if err := c.Create(ctx, crd.DeepCopy()); err != nil {
		return fmt.Errorf("create CRD %s: %w", crd.GetName(), err)
	}
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	// A mapper that knows the group looks for a new version of it only if that is named.
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	version, _, _ := unstructured.NestedString(versions[0].(map[string]any), "name")
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		_, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: group, Kind: kind}, version)
		return err == nil, nil
	})
}
