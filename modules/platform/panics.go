package platform

import (
	"context"
	"fmt"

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

// Survive is deferred, and turns a panic into a call of failed, for work that others wait on.
func Survive(ctx context.Context, failed func(error)) {
	if cause := recover(); cause != nil {
		for _, handle := range utilruntime.PanicHandlers {
			handle(ctx, cause)
		}
		failed(fmt.Errorf("panic: %v", cause))
	}
}
