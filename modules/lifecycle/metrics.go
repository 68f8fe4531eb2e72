package lifecycle

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	nodes, halted *prometheus.GaugeVec
	actions       *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	return &metrics{
		nodes: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_lifecycle_nodes", Help: "Nodes in an agent's scope, by health.",
		}, []string{"agent", "health"}),
		halted: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_lifecycle_halted", Help: "1 while a brake stops new taints and evictions for an agent.",
		}, []string{"agent"}),
		actions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "keelson_lifecycle_actions_total", Help: "Taints placed and lifted, pods evicted, and evictions refused.",
		}, []string{"action"}),
	}
}

func (m *metrics) observe(a *agent, c census) {
	m.nodes.WithLabelValues(a.Name, "healthy").Set(float64(c.nodes - c.unhealthy))
	m.nodes.WithLabelValues(a.Name, "unhealthy").Set(float64(c.unhealthy))
	halted := 0.0
	if c.halt != "" {
		halted = 1
	}
	m.halted.WithLabelValues(a.Name).Set(halted)
}
