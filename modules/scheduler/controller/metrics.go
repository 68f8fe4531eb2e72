package controller

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// roomCollector reports the free CPUs when it is scraped. Its one label has at most five values.
type roomCollector struct {
	tracker       *numa.Tracker
	free, largest *prometheus.Desc
}

func newRoomCollector(tracker *numa.Tracker) roomCollector {
	policy := []string{"policy"}
	return roomCollector{
		tracker: tracker,
		free:    prometheus.NewDesc("keelson_scheduler_free_cpus", "CPUs that can still be pinned, in all NUMA zones together.", policy, nil),
		largest: prometheus.NewDesc("keelson_scheduler_largest_free_zone_cpus", "The most CPUs that can still be pinned in one NUMA zone.", policy, nil),
	}
}

func (c roomCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- c.free
	descriptions <- c.largest
}

func (c roomCollector) Collect(metrics chan<- prometheus.Metric) {
	for policy, room := range c.tracker.FreeCPUs() {
		metrics <- prometheus.MustNewConstMetric(c.free, prometheus.GaugeValue, float64(room.Total)/1000, string(policy))
		metrics <- prometheus.MustNewConstMetric(c.largest, prometheus.GaugeValue, float64(room.InOneZone)/1000, string(policy))
	}
}

func (h *eventHandlers) addMetrics(metrics promauto.Factory) {
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keelson_scheduler_fragmented_pods", Help: "Pending pods for which some node has room, but not within its NUMA zones.",
	}, func() float64 { return float64(h.tracker.Fragmented()) })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keelson_scheduler_oversized_pods", Help: "Pending pods that do not fit the NUMA zones of any node, even an empty one.",
	}, func() float64 { return float64(h.tracker.Oversized()) })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keelson_scheduler_malformed_reports", Help: "Topology reports that cannot be read.",
	}, func() float64 { return float64(h.tracker.Malformed()) })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keelson_scheduler_stale_reports", Help: "Reports of keelson's own reporter with no heartbeat for 5 minutes.",
	}, func() float64 { return float64(h.tracker.Stale(time.Now())) })
	h.rejections = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "keelson_scheduler_kubelet_rejections_total", Help: "Aligned pods that a kubelet rejected, by their scheduler and its reason.",
	}, []string{"scheduler", "reason"})
	// Each series starts at 0, since an alert on the increase would miss its first count.
	for profile := range h.profiles.Scoring {
		for _, reason := range rejectionReasons() {
			h.rejections.WithLabelValues(profile, reason)
		}
	}
}
