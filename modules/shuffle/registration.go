package shuffle

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// coordinatorState is a running coordinator and its answer. With an error, the view is empty.
type coordinatorState struct {
	*corev1.Pod
	view uniffle.View
	err  error
}

// coordinatorStates are all of a service's running coordinators.
type coordinatorStates []coordinatorState

// nodesOf returns the coordinator's entries for a server. There are several if its ID has just changed.
func (c coordinatorState) nodesOf(m member) []uniffle.Node {
	var nodes []uniffle.Node
	for _, node := range c.view.Nodes[m.Status.PodIP] {
		if m.is(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// heardFrom leaves out the entry of a dead predecessor, which on the host's network has the same ID.
func (c coordinatorState) heardFrom(m member) []uniffle.Node {
	started := startOf(m.Pod, server.Container)
	return slices.DeleteFunc(c.nodesOf(m), func(node uniffle.Node) bool { return time.UnixMilli(node.HeardAt).Before(started) })
}

func (c coordinatorState) listsAsActive(m member) bool {
	return slices.ContainsFunc(c.heardFrom(m), uniffle.Node.Active)
}

// startOf is when a pod's container last started, or zero.
func startOf(pod *corev1.Pod, container string) time.Time {
	status, _ := podutil.GetContainerStatus(pod.Status.ContainerStatuses, container)
	if status.State.Running == nil {
		return time.Time{}
	}
	return status.State.Running.StartedAt.Time
}

// registrationTime is how long servers may take to find a coordinator that has restarted: a JVM's
// 30 seconds of DNS cache, its start and a heartbeat.
const registrationTime = time.Minute

// canJudge reports whether the coordinator would have heard from the server by now.
func (c coordinatorState) canJudge(m member, now time.Time) bool {
	started := startOf(c.Pod, coordinator.Container)
	justRestarted := started.After(startOf(m.Pod, server.Container)) && now.Sub(started) < registrationTime
	return c.err == nil && (!justRestarted || len(c.heardFrom(m)) > 0)
}

func (all coordinatorStates) anyAnswers() bool {
	return slices.ContainsFunc(all, func(c coordinatorState) bool { return c.err == nil })
}

// registration is what the coordinators, taken together, make of a server.
// A job tries one coordinator after another, so one that offers the server is enough.
type registration struct {
	// active says that the pod is Ready, and that a coordinator lists it as healthy.
	active bool
	// assigned says that a coordinator gives it new work.
	assigned bool
	// barred says that the user's own lines in the exclusion file name it.
	barred bool
	// assumed says that no coordinator can tell, so that all of this is taken from the pod's readiness.
	assumed bool
}

func (all coordinatorStates) registrationOf(m member, file exclusionFile, now time.Time) registration {
	if !m.ready() {
		return registration{}
	}
	if !slices.ContainsFunc(all, func(c coordinatorState) bool { return c.canJudge(m, now) }) {
		return registration{active: true, assigned: true, assumed: true}
	}
	var r registration
	for _, c := range all {
		for _, node := range c.heardFrom(m) {
			r.active = r.active || node.Active()
			r.assigned = r.assigned || (node.Active() && !node.Excluded)
			r.barred = r.barred || file.usersIDs.Has(node.ID)
		}
	}
	return r
}

// neededAlone reports whether the coordinator of a Deployment is the only one that knows some server,
// although that server is told to register with others too. Stopping it now would hide the server from jobs.
func (all coordinatorStates) neededAlone(deployment string, members []member) bool {
	for _, m := range members {
		here, elsewhere := false, false
		for _, c := range all {
			if c.DeletionTimestamp != nil || !c.listsAsActive(m) {
				continue
			}
			if coordinator.DeploymentOf(c.Pod) == deployment {
				here = true
			} else {
				elsewhere = true
			}
		}
		if m.ready() && here && !elsewhere && len(m.quorum()) > 1 {
			return true
		}
	}
	return false
}

func (all coordinatorStates) without(deployment string) coordinatorStates {
	return slices.DeleteFunc(slices.Clone(all), func(c coordinatorState) bool { return coordinator.DeploymentOf(c.Pod) == deployment })
}

// quorum returns the coordinators' addresses that the server was started with.
func (m member) quorum() []string {
	return strings.Split(envOf(m.Pod, server.QuorumEnv), ",")
}

// dials reports whether the server was told of the coordinator, on whichever port.
func (m member) dials(c coordinatorState) bool {
	host := coordinator.Host(coordinator.DeploymentOf(c.Pod))
	return slices.ContainsFunc(m.quorum(), func(entry string) bool { return strings.HasPrefix(entry, host+":") })
}
