package controller

import (
	"github.com/prometheus/client_golang/prometheus"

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
