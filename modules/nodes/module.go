// Package nodes is the node registry, and what else modules share about a node:
// how to reach its kubelet, and Katalyst's CustomNodeResource.
package nodes

import (
	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/platform/informers"
)

// Module provides a Reader on the shared Node informer. It has no switch: each module that reads
// nodes includes it. The Reader is private to that module, so that any number of modules can.
func Module() fx.Option {
	return fx.Provide(fx.Private, func(view *informers.View) Reader {
		view.Watch(&corev1.Node{})
		return sharedReader{cache: view}
	})
}
