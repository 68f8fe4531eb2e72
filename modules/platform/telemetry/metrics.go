package telemetry

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/metrics/legacyregistry"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/platform/self"
)

const readHeaderTimeout = 10 * time.Second

// GetCertificate is tls.Config's function of that name.
type GetCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)

// NewRegistry returns a registry that has the metrics about the daemon as a whole.
func NewRegistry(cfg *config.Configuration) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "keelson_build_info", Help: "Always 1. The label holds the version.",
		ConstLabels: prometheus.Labels{"version": self.Version()},
	}).Set(1)
	enabled := promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "keelson_module_enabled", Help: "1 for each module that is on.",
	}, []string{"module"})
	for _, module := range cfg.Modules.Enabled() {
		enabled.WithLabelValues(module.Name).Set(1)
	}
	return registry
}

// NewMetricsServer listens on the configured address. controller-runtime's own server
// would need every metric on a global registry, and could not serve kube-scheduler's.
func NewMetricsServer(cfg config.Metrics, own prometheus.Gatherer, unfenced *rest.Config, certificate GetCertificate, log logr.Logger) (*manager.Server, error) {
	all := prometheus.Gatherers{own, ctrlmetrics.Registry, prometheus.GathererFunc(schedulerMetrics)}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(all, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: readHeaderTimeout}

	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", cfg.BindAddress)
	if err != nil {
		return nil, fmt.Errorf("metrics.bindAddress: %w", err)
	}
	if cfg.Secure {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		server.Handler, err = authorized(mux, unfenced, log)
		if err != nil {
			return nil, err
		}
		listener = tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate})
	}
	return &manager.Server{Name: "metrics", Listener: listener, Server: server}, nil
}

// authorized asks the API server about each caller, which a follower must do too.
func authorized(handler http.Handler, unfenced *rest.Config, log logr.Logger) (http.Handler, error) {
	httpClient, err := rest.HTTPClientFor(unfenced)
	if err != nil {
		return nil, err
	}
	filter, err := filters.WithAuthenticationAndAuthorization(unfenced, httpClient)
	if err != nil {
		return nil, err
	}
	return filter(log, handler)
}

// schedulerMetrics leaves out the rest of Kubernetes' registry, which repeats
// families that controller-runtime has.
func schedulerMetrics() ([]*dto.MetricFamily, error) {
	families, err := legacyregistry.DefaultGatherer.Gather()
	return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool {
		return !strings.HasPrefix(f.GetName(), "scheduler_")
	}), err
}
