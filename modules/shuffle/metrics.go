package shuffle

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

type metrics struct {
	servers *prometheus.GaugeVec
	refused *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	return &metrics{
		servers: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_shuffle_servers", Help: "Shuffle servers that are ready, and that are draining.",
		}, []string{"namespace", "name", "state"}),
		refused: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "keelson_shuffle_removals_refused_total", Help: "Deletions and evictions of servers that had to wait for a drain.",
		}, []string{"kind"}),
	}
}

func (m *metrics) observe(rss *v1alpha1.RemoteShuffleService) {
	m.servers.WithLabelValues(rss.Namespace, rss.Name, "ready").Set(float64(rss.Status.ReadyServers))
	m.servers.WithLabelValues(rss.Namespace, rss.Name, "draining").Set(float64(rss.Status.DrainingServers))
}

func (m *metrics) forget(key client.ObjectKey) {
	m.servers.DeletePartialMatch(prometheus.Labels{"namespace": key.Namespace, "name": key.Name})
}
