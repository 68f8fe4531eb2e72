package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

type metrics struct {
	servers, ready *prometheus.GaugeVec
	passesRunning  prometheus.Gauge
	passes         prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	return &metrics{
		servers: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_shuffle_servers",
			Help: "Shuffle servers that are ready, that take work, and that are draining.",
		}, []string{"namespace", "name", "state"}),
		ready: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_shuffle_service_ready",
			Help: "1 while a RemoteShuffleService's Ready condition is true.",
		}, []string{"namespace", "name"}),
		passesRunning: factory.NewGauge(prometheus.GaugeOpts{
			Name: "keelson_shuffle_reconciles_running",
			Help: "RemoteShuffleServices that are being reconciled, including those that wait for Uniffle.",
		}),
		passes: factory.NewCounter(prometheus.CounterOpts{
			Name: "keelson_shuffle_reconciles_total",
			Help: "Reconciles of a RemoteShuffleService that have ended.",
		}),
	}
}

func (m *metrics) passEnded() {
	m.passesRunning.Dec()
	m.passes.Inc()
}

func (m *metrics) observe(rss *v1alpha1.RemoteShuffleService) {
	m.servers.WithLabelValues(rss.Namespace, rss.Name, "ready").Set(float64(rss.Status.ReadyServers))
	m.servers.WithLabelValues(rss.Namespace, rss.Name, "working").Set(float64(rss.Status.WorkingServers))
	m.servers.WithLabelValues(rss.Namespace, rss.Name, "draining").Set(float64(rss.Status.DrainingServers))
	ready := 0.0
	if meta.IsStatusConditionTrue(rss.Status.Conditions, v1alpha1.ConditionReady) {
		ready = 1
	}
	m.ready.WithLabelValues(rss.Namespace, rss.Name).Set(ready)
}

func (m *metrics) forget(key client.ObjectKey) {
	m.servers.DeletePartialMatch(prometheus.Labels{"namespace": key.Namespace, "name": key.Name})
	m.ready.DeleteLabelValues(key.Namespace, key.Name)
}
