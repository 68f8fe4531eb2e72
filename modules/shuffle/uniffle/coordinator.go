package uniffle

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// LeastVersion is the first release whose coordinators say which servers they exclude.
const LeastVersion = "0.9.0"

const exclusionsMetric = "exclude_server_num"

// ErrTooOld is the answer of a coordinator from before LeastVersion.
var ErrTooOld = errors.New("it is older than Uniffle " + LeastVersion)

// Node is a server that is registered with a coordinator.
type Node struct {
	ID        string `json:"id"`
	IP        string `json:"ip"`
	GRPCPort  int    `json:"grpcPort"`
	JettyPort int    `json:"jettyPort"`
	Status    string `json:"status"`
	// HeardAt is the time of its last heartbeat by the coordinator's clock, in Unix milliseconds.
	HeardAt int64 `json:"timestamp"`
	// Excluded says that the coordinator has read the ID in the exclusion file.
	Excluded bool `json:"-"`
}

// Active reports whether the server is healthy and not decommissioned.
func (n Node) Active() bool { return n.Status == "ACTIVE" }

// View is what one coordinator knows.
type View struct {
	// Nodes are the servers whose heartbeat has not timed out, by IP. Some may be dead already.
	Nodes map[string][]Node
	// Exclusions is the number of entries in the exclusion file, as the coordinator last read it.
	Exclusions int
	// Apps is the number of jobs whose heartbeat has not timed out.
	Apps int
}

// View asks a coordinator what it knows. The lists are at least as new as Exclusions.
func (c *Client) View(ctx context.Context, coordinator netip.AddrPort) (View, error) {
	apps, err := c.apps(ctx, coordinator)
	// This endpoint came in the same release as the list of excluded servers.
	if errors.Is(err, errNotFound) {
		return View{}, ErrTooOld
	}
	if err != nil {
		return View{}, err
	}
	values, err := c.metrics(ctx, coordinator, exclusionsMetric)
	if err != nil {
		return View{}, err
	}
	nodes, err := c.nodes(ctx, coordinator)
	if err != nil {
		return View{}, err
	}
	view := View{Nodes: map[string][]Node{}, Exclusions: int(values[exclusionsMetric]), Apps: apps}
	for _, node := range nodes {
		view.Nodes[node.IP] = append(view.Nodes[node.IP], node)
	}
	return view, nil
}

// nodes joins two lists by ID. Uniffle 0.9 has all servers in the first, and only the lines of
// the file in the second. Later releases move an excluded server from the first to the second.
func (c *Client) nodes(ctx context.Context, coordinator netip.AddrPort) ([]Node, error) {
	nodes, err := list[Node](ctx, c, coordinator, "/api/server/nodes")
	if err != nil {
		return nil, err
	}
	excluded, err := list[Node](ctx, c, coordinator, "/api/server/nodes?status=EXCLUDED")
	if err != nil {
		return nil, err
	}
	for _, node := range excluded {
		i := slices.IndexFunc(nodes, func(known Node) bool { return known.ID == node.ID })
		switch {
		case i >= 0:
			nodes[i].Excluded = true
		case node.IP != "":
			node.Excluded = true
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

func (c *Client) apps(ctx context.Context, coordinator netip.AddrPort) (int, error) {
	users, err := list[struct {
		Apps uint32 `json:"appNum"`
	}](ctx, c, coordinator, "/api/app/userTotal")
	apps := 0
	for _, user := range users {
		apps += int(user.Apps)
	}
	return apps, err
}

func list[T any](ctx context.Context, c *Client, coordinator netip.AddrPort, path string) ([]T, error) {
	reply, err := get[struct {
		Code   *int   `json:"code"`
		ErrMsg string `json:"errMsg"`
		Data   []T    `json:"data"`
	}](ctx, c, coordinator, path)
	if err != nil {
		return nil, err
	}
	// A failure comes with HTTP 200.
	if reply.Code == nil || *reply.Code != 0 {
		return nil, fmt.Errorf("it reports a failure: %.200q", reply.ErrMsg)
	}
	return reply.Data, nil
}
