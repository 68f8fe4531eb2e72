package nodes

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// Registry reads Nodes from a cache and writes them through the API server. Reads
// wait for the first sync, return copies, and may trail a write by a moment.
type Registry interface {
	ResourceGetter
	// List returns a version from which Watch can resume.
	List(ctx context.Context, opts metav1.ListOptions) (*corev1.NodeList, error)
	// Watch behaves as the API server's does, but takes "" to mean "0".
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
	Writer
}

// Writer is the part of client-go's Node client that writes.
type Writer interface {
	Create(ctx context.Context, node *corev1.Node, opts metav1.CreateOptions) (*corev1.Node, error)
	Update(ctx context.Context, node *corev1.Node, opts metav1.UpdateOptions) (*corev1.Node, error)
	UpdateStatus(ctx context.Context, node *corev1.Node, opts metav1.UpdateOptions) (*corev1.Node, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

type registry struct {
	*Cache
	Writer
}

// NewRegistry joins a cache to a client.
func NewRegistry(cache *Cache, api Writer) Registry { return registry{cache, api} }

func parseVersion(text string) (uint64, error) {
	if text == "" {
		return 0, nil
	}
	version, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("resourceVersion %q is not a number", text))
	}
	return version, nil
}

func formatVersion(version uint64) string { return strconv.FormatUint(version, 10) }
