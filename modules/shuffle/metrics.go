package shuffle

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

type metrics struct {
	servers, ready *prometheus.GaugeVec
	refused        *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	m := &metrics{
		servers: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_shuffle_servers", Help: "Shuffle servers that are ready, that take work, and that are draining.",
		}, []string{"namespace", "name", "state"}),
		ready: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_shuffle_service_ready", Help: "1 while a RemoteShuffleService's Ready condition is true.",
		}, []string{"namespace", "name"}),
		refused: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "keelson_shuffle_removals_refused_total", Help: "Deletions and evictions of servers that had to wait for a drain.",
		}, []string{"kind"}),
	}
	m.refused.WithLabelValues("deletion")
	m.refused.WithLabelValues("eviction")
	return m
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
