package lenient

import (
	"bytes"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Client makes a client that has no cache decode custom resources leniently: those that it reads, and those that a patch returns.
func Client(c client.Client) client.Client { return lenientClient{Client: c} }

// lenientClient sends its requests as unstructured ones, since controller-runtime has no way to set a decoder.
type lenientClient struct{ client.Client }

// customKind is false for an object that the usual decoder can always fill.
func (c lenientClient) customKind(obj runtime.Object) (schema.GroupVersionKind, bool) {
	switch obj.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return schema.GroupVersionKind{}, false
	}
	gvk, err := c.GroupVersionKindFor(obj)
	return gvk, err == nil && IsCustom(gvk)
}

// exchange makes a request about obj, and decodes the answer into it.
func (c lenientClient) exchange(obj client.Object, request func(client.Object) error) error {
	gvk, custom := c.customKind(obj)
	if !custom {
		return request(obj)
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return err
	}
	raw := &unstructured.Unstructured{Object: content}
	raw.SetGroupVersionKind(gvk)
	if err := request(raw); err != nil {
		return err
	}
	data, err := raw.MarshalJSON()
	if err != nil {
		return err
	}
	return decodeAny(data, obj)
}

func (c lenientClient) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	return c.exchange(into, func(sent client.Object) error { return c.Client.Get(ctx, key, sent, options...) })
}

func (c lenientClient) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	gvk, custom := c.customKind(into)
	if !custom {
		return c.Client.List(ctx, into, options...)
	}
	raw := &rawList{}
	raw.SetGroupVersionKind(gvk)
	if err := c.Client.List(ctx, raw, options...); err != nil {
		return err
	}
	return decodeList(raw.data, into)
}

// rawList passes for an unstructured list, and keeps the answer as it came.
type rawList struct {
	unstructured.UnstructuredList
	data []byte
}

func (l *rawList) UnmarshalJSON(data []byte) error {
	l.data = bytes.Clone(data)
	// The client refuses an answer with no kind.
	l.SetKind("List")
	return nil
}

func (c lenientClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
	// The patch is worked out from the typed object, which it was made for.
	data, err := patch.Data(obj)
	if err != nil {
		return err
	}
	return c.exchange(obj, func(sent client.Object) error {
		return c.Client.Patch(ctx, sent, client.RawPatch(patch.Type(), data), options...)
	})
}

func (c lenientClient) Status() client.SubResourceWriter {
	return statusWriter{SubResourceWriter: c.Client.Status(), client: c}
}

type statusWriter struct {
	client.SubResourceWriter
	client lenientClient
}

func (w statusWriter) Update(ctx context.Context, obj client.Object, options ...client.SubResourceUpdateOption) error {
	return w.client.exchange(obj, func(sent client.Object) error { return w.SubResourceWriter.Update(ctx, sent, options...) })
}

func (w statusWriter) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
	data, err := patch.Data(obj)
	if err != nil {
		return err
	}
	return w.client.exchange(obj, func(sent client.Object) error {
		return w.SubResourceWriter.Patch(ctx, sent, client.RawPatch(patch.Type(), data), options...)
	})
}
