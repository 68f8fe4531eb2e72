package platform

import (
	"context"
	"crypto/tls"
	"errors"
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
	"github.com/keelson-io/keelson/modules/platform/pki"
)

const readHeaderTimeout = 10 * time.Second

func serveMetrics(cfg *config.Configuration, mgr manager.Manager, own *prometheus.Registry, unfenced *rest.Config, hooks *webhooks) error {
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
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{own, ctrlmetrics.Registry, prometheus.GathererFunc(schedulerMetrics)}, promhttp.HandlerOpts{}))
	var handler http.Handler = mux
	if cfg.Metrics.Secure {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		certificate, certErr := metricsCertificate(cfg, hooks)
		if handler, err = authorized(handler, unfenced, mgr.GetLogger().WithName("metrics")); err != nil || certErr != nil {
			return errors.Join(err, certErr)
		}
		listener = tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate})
	}
	return mgr.Add(&manager.Server{
		Name: "metrics", Listener: listener,
		Server: &http.Server{Handler: handler, ReadHeaderTimeout: readHeaderTimeout},
	})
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

// metricsCertificate is that of the webhooks. Without them there is no CA to share, and it is self-signed.
func metricsCertificate(cfg *config.Configuration, hooks *webhooks) (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	if len(cfg.Modules.WithWebhooks(true)) > 0 {
		return hooks.certificates.GetCertificate, nil
	}
	authority, err := pki.NewAuthority("keelson-metrics", time.Now())
	if err != nil {
		return nil, err
	}
	serving, err := issueServing(authority, cfg.Namespace, time.Now())
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &serving.leaf, nil }, err
}

// schedulerMetrics leaves out the rest of Kubernetes' registry, which repeats
// families that controller-runtime has.
func schedulerMetrics() ([]*dto.MetricFamily, error) {
	families, err := legacyregistry.DefaultGatherer.Gather()
	return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool {
		return !strings.HasPrefix(f.GetName(), "scheduler_")
	}), err
}
