package nodes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// Reader reads Nodes from a cache. Reads wait for the first sync, return copies,
// and may trail a write by a moment.
type Reader interface {
	ResourceGetter
	// List returns the matching nodes in order of name, and all at once, whatever the limit.
	List(ctx context.Context, opts metav1.ListOptions) (*corev1.NodeList, error)
}

// Writer is the part of client-go's Node client that writes.
type Writer interface {
	Create(ctx context.Context, node *corev1.Node, opts metav1.CreateOptions) (*corev1.Node, error)
	Update(ctx context.Context, node *corev1.Node, opts metav1.UpdateOptions) (*corev1.Node, error)
	UpdateStatus(ctx context.Context, node *corev1.Node, opts metav1.UpdateOptions) (*corev1.Node, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// Registry reads and watches Nodes in a WatchCache, and writes them through the API server.
type Registry interface {
	Reader
	Writer
	// Watch behaves as the API server's does, but takes resourceVersion "" to mean "0".
	// It can resume from the resourceVersion that List returns.
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
}

type registry struct {
	*WatchCache
	Writer
}

// NewRegistry joins a cache to a client.
func NewRegistry(cache *WatchCache, api Writer) Registry {
	return registry{WatchCache: cache, Writer: api}
}
