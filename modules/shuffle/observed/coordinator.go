package observed

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// Coordinator is a running coordinator's pod and its answer. View is empty if PollErr is set.
type Coordinator struct {
	*corev1.Pod
	View    uniffle.View
	PollErr error
}

// Coordinators are all running coordinators of one service.
type Coordinators []Coordinator

// RunningCoordinators returns every coordinator that may be assigning servers to jobs, terminating ones included.
func RunningCoordinators(pods []*corev1.Pod) Coordinators {
	var running Coordinators
	for _, pod := range pods {
		status, known := podutil.GetContainerStatus(pod.Status.ContainerStatuses, coordinator.Container)
		stopped := known && status.State.Running == nil
		if pod.Status.PodIP != "" && !stopped {
			running = append(running, Coordinator{Pod: pod, PollErr: ErrNotPolled})
		}
	}
	return running
}

// EntriesFor returns the coordinator's entries for a server. There are several if the server's ID has just changed.
func (c Coordinator) EntriesFor(s Server) []uniffle.Node {
	var entries []uniffle.Node
	for _, entry := range c.View.Nodes[s.Status.PodIP] {
		if s.matches(entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// matches compares a port as well as the IP, because servers of two services can share a host.
// Uniffle advertises RSS_IP exactly as it is given, and that is the pod's IP.
func (s Server) matches(entry uniffle.Node) bool {
	if entry.IP == "" || entry.IP != s.Status.PodIP {
		return false
	}
	sameHTTPPort := strconv.Itoa(entry.JettyPort) == s.Annotations[server.HTTPPortAnnotation]
	sameRPCPort := strconv.Itoa(entry.GRPCPort) == s.Annotations[server.RPCPortAnnotation]
	return sameHTTPPort || sameRPCPort
}

// CurrentEntriesFor returns the entries with a heartbeat from after the server's start. An older entry belongs to a
// dead predecessor, which on the host's network has the same ID.
func (c Coordinator) CurrentEntriesFor(s Server) []uniffle.Node {
	started := startTime(s.Pod, server.Container)
	return slices.DeleteFunc(c.EntriesFor(s), func(entry uniffle.Node) bool {
		return time.UnixMilli(entry.HeardAt).Before(started)
	})
}

// ListsAsActive reports whether the coordinator has heard from the server, and finds it healthy.
func (c Coordinator) ListsAsActive(s Server) bool {
	return slices.ContainsFunc(c.CurrentEntriesFor(s), uniffle.Node.Active)
}

// InQuorumOf reports whether the server was told to register with the coordinator, on whichever port.
func (c Coordinator) InQuorumOf(s Server) bool {
	host := coordinator.Host(coordinator.DeploymentOf(c.Pod))
	return slices.ContainsFunc(strings.Split(s.Quorum(), ","), func(address string) bool {
		return strings.HasPrefix(address, host+":")
	})
}

// AnyAnswered reports whether at least one coordinator answered its poll.
func (all Coordinators) AnyAnswered() bool {
	return slices.ContainsFunc(all, func(c Coordinator) bool { return c.PollErr == nil })
}

// Without leaves out the pods of one Deployment.
func (all Coordinators) Without(deployment string) Coordinators {
	return slices.DeleteFunc(slices.Clone(all), func(c Coordinator) bool {
		return coordinator.DeploymentOf(c.Pod) == deployment
	})
}

// Indispensable reports whether the coordinator of a Deployment is the only one that knows some server, although
// that server is told to register with others too. Stopping the coordinator now would hide the server from jobs.
func (all Coordinators) Indispensable(deployment string, servers []Server) bool {
	for _, s := range servers {
		var knownHere, knownElsewhere bool
		for _, c := range all {
			if c.DeletionTimestamp != nil || !c.ListsAsActive(s) {
				continue
			}
			if coordinator.DeploymentOf(c.Pod) == deployment {
				knownHere = true
			} else {
				knownElsewhere = true
			}
		}
		registersWithSeveral := strings.Contains(s.Quorum(), ",")
		if s.Ready() && knownHere && !knownElsewhere && registersWithSeveral {
			return true
		}
	}
	return false
}
