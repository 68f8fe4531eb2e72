package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
)

// Namespace makes a namespace in which pods can be created.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	Must(t, c.Create(t.Context(), namespace))
	// A sandbox goes with its test.
	if c.Dir == "" {
		c.DeleteAfterTest(t, namespace)
	}
	Eventually(t, func() error {
		return c.Get(t.Context(), client.ObjectKey{Namespace: namespace.Name, Name: "default"}, &corev1.ServiceAccount{})
	})
	return namespace.Name
}

// DeleteAfterTest cleans up an object, if it is still there.
func (c *Cluster) DeleteAfterTest(t testing.TB, obj client.Object) {
	t.Cleanup(func() { Must(t, client.IgnoreNotFound(c.Delete(context.WithoutCancel(t.Context()), obj))) })
}

// Example returns the objects of a file in deploy/examples, put in a namespace.
func Example(t testing.TB, file, namespace string) []*unstructured.Unstructured {
	t.Helper()
	objects, err := manifest.Read(deploy.Files, "examples/"+file)
	Must(t, err)
	for _, obj := range objects {
		obj.SetNamespace(namespace)
	}
	return objects
}

// ApplyAll applies objects as a GitOps tool would.
func (c *Cluster) ApplyAll(t testing.TB, objects ...*unstructured.Unstructured) {
	t.Helper()
	for _, obj := range objects {
		Must(t, manifest.Apply(t.Context(), c, obj))
	}
}

// Merge sends a JSON merge patch.
func (c *Cluster) Merge(t testing.TB, obj client.Object, format string, args ...any) {
	t.Helper()
	Must(t, c.TryMerge(t.Context(), obj, format, args...))
}

// TryMerge is Merge for a patch that may fail.
func (c *Cluster) TryMerge(ctx context.Context, obj client.Object, format string, args ...any) error {
	return c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
}

// Annotate sets an annotation, or removes it if value is empty.
func (c *Cluster) Annotate(t testing.TB, obj client.Object, key, value string) {
	t.Helper()
	if value == "" {
		c.Merge(t, obj, `{"metadata":{"annotations":{%q:null}}}`, key)
	} else {
		c.Merge(t, obj, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
	}
}

// Read waits for an object to exist, and returns it.
func Read[T any, P interface {
	*T
	client.Object
}](t testing.TB, c *Cluster, namespace, name string,
) P {
	t.Helper()
	obj := P(new(T))
	Eventually(t, func() error { return c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, obj) })
	return obj
}

// Pods lists a namespace's pods.
func (c *Cluster) Pods(t testing.TB, namespace string, options ...client.ListOption) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	Must(t, c.List(t.Context(), &list, append(options, client.InNamespace(namespace))...))
	return list.Items
}

// Events returns the messages of a namespace's Events that have the reason.
func (c *Cluster) Events(t testing.TB, namespace, reason string) (messages []string) {
	t.Helper()
	var list corev1.EventList
	Must(t, c.List(t.Context(), &list, client.InNamespace(namespace), client.MatchingFields{"reason": reason}))
	for _, event := range list.Items {
		messages = append(messages, event.Message)
	}
	return messages
}

// AwaitEvent waits for an Event with the reason whose message has the text.
func (c *Cluster) AwaitEvent(t testing.TB, namespace, reason, text string) {
	t.Helper()
	Eventually(t, func() error {
		messages := c.Events(t, namespace, reason)
		if !slices.ContainsFunc(messages, func(m string) bool { return strings.Contains(m, text) }) {
			return fmt.Errorf("no %s Event says %q: %q", reason, text, messages)
		}
		return nil
	})
}

// CreateForTest creates an object for the length of a test.
func CreateForTest[T client.Object](t *testing.T, c *Cluster, obj T) T {
	t.Helper()
	Must(t, c.Create(t.Context(), obj))
	c.DeleteAfterTest(t, obj)
	return obj
}

// BareNode has no kubelet, and a taint that keeps off other pods.
func BareNode(t *testing.T, c *Cluster, labels map[string]string) *corev1.Node {
	room := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("16"),
		corev1.ResourceMemory: resource.MustParse("64Gi"),
		corev1.ResourcePods:   resource.MustParse("10"),
	}
	return CreateForTest(t, c, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "keelson-e2e-", Labels: labels},
		Spec: corev1.NodeSpec{
			Taints: []corev1.Taint{{Key: "example.com/e2e", Effect: corev1.TaintEffectNoSchedule}},
		},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room},
	})
}

// InstallCRDsFromModule applies the CRDs that a Go module ships.
func InstallCRDsFromModule(t *testing.T, c *Cluster, module, pattern string) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	Must(t, err)
	crds, err := manifest.Read(os.DirFS(strings.TrimSpace(string(dir))), pattern)
	Must(t, err)
	c.ApplyAll(t, crds...)
	for _, crd := range crds {
		group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
		Eventually(t, func() error {
			served, err := c.Kube.Discovery().ServerResourcesForGroupVersion(group + "/v1")
			return errors.Join(err, Contains(fmt.Sprint(served), strings.TrimSuffix(crd.GetName(), "."+group)))
		})
	}
}

// FromYAML parses an object, and puts it in a namespace.
func FromYAML(t *testing.T, namespace, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	Must(t, yaml.Unmarshal([]byte(text), obj))
	obj.SetNamespace(namespace)
	return obj
}
