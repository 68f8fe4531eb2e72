package observed

import (
	"net/netip"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// HTTPAddress is where the server is polled. It is not valid while the pod has no IP.
func (s Server) HTTPAddress() netip.AddrPort {
	return address(s.Pod, s.Annotations[server.HTTPPortAnnotation])
}

// RPCAddress is where jobs reach the server. It is not valid while the pod has no IP.
func (s Server) RPCAddress() netip.AddrPort {
	return address(s.Pod, s.Annotations[server.RPCPortAnnotation])
}

// Quorum is the comma-separated list of coordinators that the server was started with.
func (s Server) Quorum() string { return envValue(s.Pod, server.QuorumEnv) }

// HTTPAddress is where the coordinator is polled.
func (c Coordinator) HTTPAddress() netip.AddrPort {
	return address(c.Pod, envValue(c.Pod, coordinator.HTTPPortEnv))
}

// RPCPort is the port on which the coordinator listens for servers and jobs.
func (c Coordinator) RPCPort() string { return envValue(c.Pod, coordinator.RPCPortEnv) }

func address(pod *corev1.Pod, port string) netip.AddrPort {
	ip, _ := netip.ParseAddr(pod.Status.PodIP)
	number, _ := strconv.ParseUint(port, 10, 16)
	return netip.AddrPortFrom(ip, uint16(number))
}

func envValue(pod *corev1.Pod, name string) string {
	for _, container := range pod.Spec.Containers {
		for _, env := range container.Env {
			if env.Name == name {
				return env.Value
			}
		}
	}
	return ""
}

// startTime is when a pod's container last started. It is zero if the container is not running.
func startTime(pod *corev1.Pod, container string) time.Time {
	status, _ := podutil.GetContainerStatus(pod.Status.ContainerStatuses, container)
	if status.State.Running == nil {
		return time.Time{}
	}
	return status.State.Running.StartedAt.Time
}
