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
	"net/url"
	"os"
	"slices"
	"strconv"
	"time"
)

const (
	timeout = 3 * time.Second
	// maxReply is the most that is read of one reply.
	maxReply = 16 << 20
)

// Client talks to pods by address, never through a proxy or a redirect.
type Client struct{ http *http.Client }

// NewClient returns a client that is safe for concurrent use.
func NewClient() *Client {
	return &Client{http: &http.Client{
		Timeout:       timeout,
		Transport:     &http.Transport{IdleConnTimeout: 15 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// errNotFound is the answer of a release that lacks an endpoint.
var errNotFound = errors.New("HTTP status 404")

// metrics returns the named metrics of a server or coordinator. Anything but a clear number for each is an error.
func (c *Client) metrics(ctx context.Context, address netip.AddrPort, names ...string) (map[string]int64, error) {
	reply, err := get[struct {
		Metrics []struct {
			Name  string          `json:"name"`
			Value json.RawMessage `json:"value"`
		} `json:"metrics"`
	}](ctx, c, address, "/metrics/server?"+url.Values{"name[]": names}.Encode())
	if err != nil {
		return nil, err
	}
	values := map[string]int64{}
	for _, metric := range reply.Metrics {
		if !slices.Contains(names, metric.Name) {
			continue
		}
		value, err := strconv.ParseFloat(string(metric.Value), 64)
		if err != nil || value < 0 || value > math.MaxUint32 {
			return nil, fmt.Errorf("%s is %.20s", metric.Name, string(metric.Value))
		}
		values[metric.Name] += int64(math.Ceil(value))
	}
	for _, name := range names {
		if _, found := values[name]; !found {
			return nil, errors.New("it reports no " + name)
		}
	}
	return values, nil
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
	if resp.StatusCode == http.StatusNotFound {
		return reply, errNotFound
	}
	if resp.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("HTTP status %d", resp.StatusCode)
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(&reply)
	return reply, err
}

// transportCause drops addresses, since a changing local port would make every status differ.
func transportCause(err error) error {
	if os.IsTimeout(err) {
		return errors.New("timeout")
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
