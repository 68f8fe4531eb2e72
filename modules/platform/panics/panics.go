// Package panics ends a panic where that is safe.
//
// controller-runtime recovers from a panic in a reconciler or a webhook, which is tried again from the start. Anywhere else,
// such as in an informer's event handler, a panic may leave state half updated, so it ends the process and another replica leads.
package panics

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Count adds the metric of panics.
func Count(registry prometheus.Registerer) error {
	panics := prometheus.NewCounter(prometheus.CounterOpts{Name: "keelson_panics_total", Help: "Panics that were logged and survived."})
	utilruntime.PanicHandlers = append(utilruntime.PanicHandlers, func(context.Context, any) { panics.Inc() })
	return registry.Register(panics)
}

// Recover logs and counts a panic, and passes it to failed as an error. It must be deferred directly,
// and only around work that changes no shared state.
func Recover(ctx context.Context, failed func(error)) {
	cause := recover()
	if cause == nil {
		return
	}
	for _, handle := range utilruntime.PanicHandlers {
		handle(ctx, cause)
	}
	failed(fmt.Errorf("panic: %v", cause))
}
