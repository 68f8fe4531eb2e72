package nodes

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// sharedReader serves the daemon from the Node informer that all modules share. The daemon
// never watches through the registry, so it keeps no history and no second index of the nodes.
type sharedReader struct{ cache client.Reader }

func (r sharedReader) Get(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := r.cache.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return nil, err
	}
	return node, nil
}

func (r sharedReader) List(ctx context.Context, opts metav1.ListOptions) (*corev1.NodeList, error) {
	q, err := parseQuery(opts)
	if err != nil {
		return nil, err
	}
	if q.version != 0 {
		return nil, apierrors.NewBadRequest("the shared informer cannot list at a given resourceVersion")
	}
	list := &corev1.NodeList{}
	if err := r.cache.List(ctx, list); err != nil {
		return nil, err
	}
	list.Items = slices.DeleteFunc(list.Items, func(node corev1.Node) bool { return !q.matches(&node) })
	slices.SortFunc(list.Items, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return list, nil
}
