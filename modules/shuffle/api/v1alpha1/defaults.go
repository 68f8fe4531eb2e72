package v1alpha1

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"
)

// The default ports of both roles.
const (
	DefaultRPCPort  = 19997
	DefaultHTTPPort = 19996
)

// RPC is the role's RPC port.
func (c *RoleConfig) RPC() int32 { return ptr.Deref(c.RPCPort, DefaultRPCPort) }

// HTTP is the role's HTTP port.
func (c *RoleConfig) HTTP() int32 { return ptr.Deref(c.HTTPPort, DefaultHTTPPort) }

// Size is the role's replicas.
func (c *RoleConfig) Size() int32 { return ptr.Deref(c.Replicas, 1) }

// OnHostNetwork reports whether the role's pods use the host's network.
func (c *RoleConfig) OnHostNetwork() bool { return ptr.Deref(c.HostNetwork, true) }

// Deployments is the number of coordinators.
func (c *CoordinatorConfig) Deployments() int { return int(ptr.Deref(c.Count, 2)) }

// ExcludeFile is the path of the exclusion file in a coordinator.
func (c *CoordinatorConfig) ExcludeFile() string {
	return cmp.Or(c.ExcludeNodesFilePath, "/config/exclude_nodes")
}

// Autoscaled reports whether a HorizontalPodAutoscaler sets the number of servers.
func (c *ShuffleServerConfig) Autoscaled() bool { return c.Autoscaler != nil && c.Autoscaler.Enable }

func (c *ShuffleServerConfig) drain() DrainPolicy { return ptr.Deref(c.Drain, DrainPolicy{}) }

// MaxParallel is the drain budget.
func (c *ShuffleServerConfig) MaxParallel() int { return int(ptr.Deref(c.drain().MaxParallel, 1)) }

// MinAvailable is how many servers a node's departure must leave taking work.
func (c *ShuffleServerConfig) MinAvailable() int { return int(ptr.Deref(c.drain().MinAvailable, 1)) }

// AbandonAfter is how long a request to drain lasts.
func (c *ShuffleServerConfig) AbandonAfter() time.Duration {
	return time.Duration(ptr.Deref(c.drain().AbandonAfterSeconds, 600)) * time.Second
}
