package uniffle

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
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

// LargestApps returns the IDs of the apps with the most data on a server, in alphabetical order.
func (c *Client) LargestApps(ctx context.Context, server netip.AddrPort) ([]string, error) {
	const (
		metric   = "topN_of_total_data_size_for_app"
		mostApps = 3
		// An app chooses its own ID, and the IDs of 1,000 servers must fit in one object.
		longestID = 80
	)
	type size struct {
		Name  string   `json:"name"`
		ID    []string `json:"labelValues"`
		Bytes float64  `json:"value"`
	}
	reply, err := get[struct {
		Metrics []size `json:"metrics"`
	}](ctx, c, server, "/metrics/server?"+url.Values{"name[]": {metric}}.Encode())
	if err != nil {
		return nil, err
	}
	sizes := slices.DeleteFunc(reply.Metrics, func(s size) bool { return s.Name != metric || len(s.ID) != 1 })
	slices.SortFunc(sizes, func(a, b size) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.ID[0], b.ID[0])) })
	var ids []string
	for _, s := range sizes[:min(len(sizes), mostApps)] {
		ids = append(ids, fmt.Sprintf("%.*s", longestID, s.ID[0]))
	}
	slices.Sort(ids)
	return ids, nil
}
