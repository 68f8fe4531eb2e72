package platform

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// survivePanics makes Kubernetes' libraries log a panic and go on, as controller-runtime
// does for reconcilers and webhooks. One module's bad object must not stop the others.
func survivePanics(registry prometheus.Registerer) {
	panics := promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: "keelson_panics_total", Help: "Panics that were logged and survived."})
	utilruntime.ReallyCrash = false
	utilruntime.PanicHandlers = append(utilruntime.PanicHandlers, func(context.Context, any) { panics.Inc() })
}

// surviving ends a panic within a handler. Further out, its informer would never count as synced.
func surviving[T any](handle func(T)) func(T) {
	return func(obj T) {
		defer utilruntime.HandleCrash()
		handle(obj)
	}
}
