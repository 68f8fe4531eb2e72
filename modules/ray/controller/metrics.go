package controller

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"

	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// unprotectedCollector counts the unprotected clusters at each scrape.
type unprotectedCollector struct {
	desc *prometheus.Desc
	cfg  *settings.Config
	list func(context.Context) ([]rayv1.RayCluster, error)
}

func newUnprotectedCollector(cfg *settings.Config, list func(context.Context) ([]rayv1.RayCluster, error)) prometheus.Collector {
	desc := prometheus.NewDesc("keelson_ray_unprotected_clusters",
		"RayClusters in enforced namespaces that keelson did not admit, or that have no token.", nil, nil)
	return unprotectedCollector{desc: desc, cfg: cfg, list: list}
}

func (c unprotectedCollector) Describe(descs chan<- *prometheus.Desc) { descs <- c.desc }

// Collect leaves the series out if the clusters cannot be listed, because a 0 would say that all are protected.
func (c unprotectedCollector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), lookup.CacheTimeout)
	defer cancel()
	clusters, err := c.list(ctx)
	if err != nil {
		return
	}
	count := 0
	for i := range clusters {
		cluster := &clusters[i]
		if _, unprotected := profile.Unprotected(cluster, c.cfg); unprotected && c.cfg.Enforces(cluster.Namespace) {
			count++
		}
	}
	metrics <- prometheus.MustNewConstMetric(c.desc, prometheus.GaugeValue, float64(count))
}
