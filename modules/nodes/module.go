// Package nodes is the node registry, and what else modules share about a node.
package nodes

import (
	"context"
	"slices"
	"strings"

	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

// Module provides a Registry on the shared Node informer. It has no switch: each module that uses it includes it.
func Module() fx.Option {
	return fx.Provide(fx.Private, func(view *informers.View, kube clients.Fenced) Registry {
		view.Watch(&corev1.Node{})
		return sharedRegistry{NodeInterface: kube.CoreV1().Nodes(), cache: view}
	})
}

// sharedRegistry reads from the shared cache, and leaves watches and writes to the API server.
type sharedRegistry struct {
	coreclient.NodeInterface
	cache client.Reader
}

func (r sharedRegistry) Get(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := r.cache.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return nil, err
	}
	return node, nil
}

func (r sharedRegistry) List(ctx context.Context, opts metav1.ListOptions) (*corev1.NodeList, error) {
	q, err := parseQuery(opts)
	if err != nil {
		return nil, err
	}
	list := &corev1.NodeList{}
	if err := r.cache.List(ctx, list); err != nil {
		return nil, err
	}
	list.Items = slices.DeleteFunc(list.Items, func(node corev1.Node) bool { return !q.matches(&node) })
	slices.SortFunc(list.Items, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return list, nil
}
