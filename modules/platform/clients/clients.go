// Package clients gives each way of reaching the API server a type of its own,
// so that a constructor's parameters say which one it uses.
package clients

import (
	"context"

	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Cached reads from the shared cache. Its writes are fenced: they fail unless this replica holds the Lease.
type Cached struct{ client.Client }

// Live reads from the API server, for a decision that a stale cache could get wrong.
type Live struct{ client.Reader }

// Fenced is client-go's clientset. It reads from the API server, and writes only while this replica holds the Lease.
type Fenced struct{ kubernetes.Interface }

// Unfenced is a clientset that writes from any replica. It is for the few writes that a follower must make.
type Unfenced struct{ kubernetes.Interface }

// ClusterCA is the CA by which keelson verifies the API server, as a file or as data. It holds no credential.
type ClusterCA struct {
	File string
	Data []byte
}

// NewCached returns a client that reads from cache and writes with writer.
func NewCached(cache client.Reader, writer client.Client) Cached {
	return Cached{Client: cacheReader{Client: writer, cache: cache}}
}

type cacheReader struct {
	client.Client
	cache client.Reader
}

func (c cacheReader) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	return c.cache.Get(ctx, key, into, options...)
}

func (c cacheReader) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	return c.cache.List(ctx, into, options...)
}
