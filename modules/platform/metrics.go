package platform

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/component-base/metrics/legacyregistry"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/keelson-io/keelson/config"
)

const readHeaderTimeout = 10 * time.Second

func serveMetrics(cfg *config.Configuration, mgr manager.Manager, own *prometheus.Registry) error {
	promauto.With(own).NewGauge(prometheus.GaugeOpts{
		Name: "keelson_build_info", Help: "Always 1. The label holds the version.",
		ConstLabels: prometheus.Labels{"version": Version()},
	}).Set(1)
	enabled := promauto.With(own).NewGaugeVec(prometheus.GaugeOpts{
		Name: "keelson_module_enabled", Help: "1 for each module that is on.",
	}, []string{"module"})
	for _, module := range cfg.Modules.Enabled() {
		enabled.WithLabelValues(module).Set(1)
	}
	if cfg.Metrics.Off() {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", cfg.Metrics.BindAddress)
	if err != nil {
		return fmt.Errorf("metrics.bindAddress: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(
		prometheus.Gatherers{own, ctrlmetrics.Registry, prometheus.GathererFunc(schedulerMetrics)},
		promhttp.HandlerOpts{}))
	return mgr.Add(&manager.Server{
		Name: "metrics", Listener: listener,
		Server: &http.Server{Handler: mux, ReadHeaderTimeout: readHeaderTimeout},
	})
}

// schedulerMetrics leaves out the rest of Kubernetes' registry, which repeats
// families that controller-runtime has.
func schedulerMetrics() ([]*dto.MetricFamily, error) {
	families, err := legacyregistry.DefaultGatherer.Gather()
	return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool {
		return !strings.HasPrefix(f.GetName(), "scheduler_")
	}), err
}
