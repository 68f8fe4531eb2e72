package v1alpha1

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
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

// MaxCoordinators is the highest valid count.
const MaxCoordinators = 100

// WantedCount is the count as the spec states it, which may be invalid.
func (c *CoordinatorConfig) WantedCount() int { return int(ptr.Deref(c.Count, 2)) }

// Deployments is the number of coordinator Deployments. It is bounded, since keelson reads each one even if the spec is invalid.
func (c *CoordinatorConfig) Deployments() int { return min(c.WantedCount(), MaxCoordinators) }

// ExcludeFile is the path of the exclusion file in a coordinator.
func (c *CoordinatorConfig) ExcludeFile() string {
	return cmp.Or(c.ExcludeNodesFilePath, "/config/exclude_nodes")
}

// Autoscaled reports whether a HorizontalPodAutoscaler sets the number of servers.
func (c *ShuffleServerConfig) Autoscaled() bool { return c.Autoscaler != nil && c.Autoscaler.Enable }

func (c *ShuffleServerConfig) drain() DrainPolicy { return ptr.Deref(c.Drain, DrainPolicy{}) }

// MaxParallel is how many servers may drain at once.
func (c *ShuffleServerConfig) MaxParallel() int { return int(ptr.Deref(c.drain().MaxParallel, 1)) }

// MinAvailable is how many of the given number of servers must keep taking work while nodes leave.
func (c *ShuffleServerConfig) MinAvailable(servers int) int {
	setting := ptr.Deref(c.drain().MinAvailable, intstr.FromString("75%"))
	least, err := intstr.GetScaledValueFromIntOrPercent(&setting, servers, true)
	if err != nil {
		// The CRD refuses such a value. Should one be stored anyway, it drains nothing.
		return servers
	}
	if setting.Type == intstr.String && setting.StrVal != "100%" && servers >= 2 {
		return min(least, servers-1)
	}
	return least
}

// DataReplicas is how many servers a job needs for a new shuffle.
func (c *ShuffleServerConfig) DataReplicas() int { return int(ptr.Deref(c.drain().DataReplicas, 1)) }

// AbandonAfter is how long a request to drain lasts.
func (c *ShuffleServerConfig) AbandonAfter() time.Duration {
	return seconds(c.drain().AbandonAfterSeconds, 600)
}

// Settle is how long no app may arrive on an excluded server.
func (c *ShuffleServerConfig) Settle() time.Duration { return seconds(c.drain().SettleSeconds, 5) }

// ClientTimeout is how long a job waits for a server that does not answer.
func (c *ShuffleServerConfig) ClientTimeout() time.Duration {
	return seconds(c.drain().ClientTimeoutSeconds, 60)
}

func seconds(setting *int32, fallback int32) time.Duration {
	return time.Duration(ptr.Deref(setting, fallback)) * time.Second
}
