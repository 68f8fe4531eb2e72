// Package nodes is the node registry, and what else modules share about a node.
package nodes

import (
	"context"

	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/keelson-io/keelson/modules/platform"
)

// Module provides a Registry on the shared Node informer. It has no switch: the
// module that uses it includes it.
func Module() fx.Option {
	cache := NewCache()
	return fx.Module("nodes",
		platform.Require(platform.Needs{Tap: func(kind runtime.Object, source toolscache.ListerWatcher) toolscache.ListerWatcher {
			if _, isNode := kind.(*corev1.Node); isNode {
				return cache.Tap(source)
			}
			return source
		}}),
		fx.Provide(func(mgr manager.Manager) (Registry, error) {
			core, err := coreclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
			if err != nil {
				return nil, err
			}
			_, err = platform.Informer(context.Background(), mgr, &corev1.Node{})
			return NewRegistry(cache, core.Nodes()), err
		}),
	)
}
