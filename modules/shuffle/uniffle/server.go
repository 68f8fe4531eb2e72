package uniffle

import (
	"context"
	"net/netip"
)

const (
	appsMetric       = "app_num_with_node"
	partitionsMetric = "partition_num_with_node"
	totalAppsMetric  = "total_app_num"
)

// Load is what a server holds.
type Load struct {
	// Partitions is live: it rises when a job registers a shuffle, before any data is sent.
	Partitions int64
	// Apps also counts jobs that have no shuffle here at the moment. The server refreshes
	// it only now and then, at a period that cannot be known, so 0 proves nothing.
	Apps int64
	// TotalApps is live, and counts every app that has arrived since the server started.
	TotalApps int64
}

// Idle reports whether the server holds no data and knows of no running job.
func (l Load) Idle() bool { return l.Partitions == 0 && l.Apps == 0 }

// Load asks a server what it holds.
func (c *Client) Load(ctx context.Context, server netip.AddrPort) (Load, error) {
	values, err := c.metrics(ctx, server, appsMetric, partitionsMetric, totalAppsMetric)
	return Load{Partitions: values[partitionsMetric], Apps: values[appsMetric], TotalApps: values[totalAppsMetric]}, err
}
