package ray

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func registerMetrics(r *RayClusterReconciler, registry prometheus.Registerer) error {
	return registry.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keelson_ray_unprotected_clusters", Help: "RayClusters in enforced namespaces that keelson did not admit, or that have no token.",
	}, func() (count float64) {
		// A cache that is still filling must not hold up the scrape.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		var all rayv1.RayClusterList
		if r.clusters.Installed() && r.client.List(ctx, &all, client.UnsafeDisableDeepCopy) == nil {
			for i := range all.Items {
				if cluster := &all.Items[i]; enforces(r.Config, cluster.Namespace) && unprotected(cluster, r.Config) != "" {
					count++
				}
			}
		}
		return count
	}))
}
