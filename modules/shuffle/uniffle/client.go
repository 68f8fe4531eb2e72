// Package uniffle reads the HTTP endpoints of Uniffle's coordinators and servers.
package uniffle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"time"
)

const (
	timeout = 3 * time.Second
	// maxReply is the most that is read of one reply.
	maxReply  = 16 << 20
	appMetric = "app_num_with_node"
)

// Client talks to pods by address, never through a proxy or a redirect.
type Client struct{ http *http.Client }

// NewClient returns a client that is safe for concurrent use.
func NewClient() *Client {
	return &Client{&http.Client{
		Timeout:       timeout,
		Transport:     &http.Transport{IdleConnTimeout: 15 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Node is a server as a coordinator lists it.
type Node struct {
	ID        string `json:"id"`
	IP        string `json:"ip"`
	GRPCPort  int    `json:"grpcPort"`
	JettyPort int    `json:"jettyPort"`
}

// View is what one coordinator makes of the registered servers.
type View struct{ Assignable, Excluded []Node }

// View asks a coordinator for its servers.
func (c *Client) View(ctx context.Context, coordinator netip.AddrPort) (v View, err error) {
	if v.Excluded, err = c.nodes(ctx, coordinator, "?status=EXCLUDED"); err == nil {
		v.Assignable, err = c.nodes(ctx, coordinator, "")
	}
	return v, err
}

func (c *Client) nodes(ctx context.Context, coordinator netip.AddrPort, query string) ([]Node, error) {
	reply, err := get[struct {
		Code   *int   `json:"code"`
		ErrMsg string `json:"errMsg"`
		Data   []Node `json:"data"`
	}](ctx, c, coordinator, "/api/server/nodes"+query)
	// A failure comes with HTTP 200.
	if err == nil && (reply.Code == nil || *reply.Code != 0) {
		err = fmt.Errorf("the coordinator answered with a failure: %.200q", reply.ErrMsg)
	}
	return reply.Data, err
}

// Apps returns a server's count of apps, which it refreshes only now and then.
// Anything but a clear number is an error.
func (c *Client) Apps(ctx context.Context, server netip.AddrPort) (int, error) {
	reply, err := get[struct {
		Metrics []struct {
			Name  string          `json:"name"`
			Value json.RawMessage `json:"value"`
		} `json:"metrics"`
	}](ctx, c, server, "/metrics/server?name%5B%5D="+appMetric)
	if err != nil {
		return 0, err
	}
	apps, found := 0, false
	for _, metric := range reply.Metrics {
		if metric.Name != appMetric {
			continue
		}
		value, err := strconv.ParseFloat(string(metric.Value), 64)
		if err != nil || value < 0 || value > math.MaxInt32 {
			return 0, fmt.Errorf("%s is %.20s", appMetric, string(metric.Value))
		}
		apps, found = apps+int(math.Ceil(value)), true
	}
	if !found {
		return 0, errors.New("the server reports no " + appMetric)
	}
	return apps, nil
}

func get[T any](ctx context.Context, c *Client, address netip.AddrPort, path string) (reply T, _ error) {
	if !address.IsValid() || address.Port() == 0 {
		return reply, errors.New("the pod's IP or HTTP port is not known")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address.String()+path, nil)
	if err != nil {
		return reply, err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return reply, transportCause(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("HTTP status %d", resp.StatusCode)
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(&reply)
	return reply, err
}

// transportCause drops addresses, since a changing local port would make every status differ.
func transportCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
