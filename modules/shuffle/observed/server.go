// Package observed describes Uniffle's pods: what Kubernetes says about them, and what they said when they were
// polled. It does no I/O.
package observed

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// ErrNotPolled is the error of a pod that has not been polled yet.
var ErrNotPolled = errors.New("it has not been asked")

// Server is a shuffle server's pod, and what is known about it.
type Server struct {
	*corev1.Pod
	// NodeGone is true if the pod's Node no longer exists.
	NodeGone bool
	// NodeLeaving is true if the pod's Node is cordoned, tainted for removal, or drifted.
	NodeLeaving bool
	// PreemptorWaiting is true while the pod for which a scheduler wants to preempt this one still needs a node.
	PreemptorWaiting bool
	// Registration is what the coordinators say about the server.
	Registration Registration
	// Load is what the server said that it holds. It is nil if the server did not answer, and PollErr then says why.
	Load    *uniffle.Load
	PollErr error
}

// DataState says whether removing a server could lose data that can still be saved.
type DataState string

// The values of DataState. Each reads as a reason in a message.
const (
	Running     DataState = "it is running"
	Forced      DataState = "it is marked " + server.ForceAnnotation
	Terminating DataState = "it is being deleted"
	NodeGone    DataState = "its node is gone"
	NotRunning  DataState = "it is not running"
)

// DataState trusts a server that reports data over a pod status that says it is not running.
func (s Server) DataState() DataState {
	switch {
	case s.Annotations[server.ForceAnnotation] == "true":
		return Forced
	case s.DeletionTimestamp != nil:
		return Terminating
	case s.NodeGone:
		return NodeGone
	case s.Busy() || s.containerMayBeRunning():
		return Running
	default:
		return NotRunning
	}
}

// NothingToProtect reports whether the server needs no drain, because its data is lost already or has been given up.
func (s Server) NothingToProtect() bool { return s.DataState() != Running }

// WorthPolling is true also for a server whose status says that it is not running. That status is out of date if the
// kubelet is slow or cut off.
func (s Server) WorthPolling() bool {
	state := s.DataState()
	return state == Running || state == NotRunning
}

// containerMayBeRunning goes by the main container, because a pod stays Pending while a sidecar is stuck.
func (s Server) containerMayBeRunning() bool {
	status, known := podutil.GetContainerStatus(s.Status.ContainerStatuses, server.Container)
	switch {
	case s.Status.Phase == corev1.PodUnknown:
		return true
	case known:
		return status.State.Running != nil && !podutil.IsPodTerminal(s.Pod)
	default:
		return s.Status.Phase == corev1.PodRunning
	}
}

// Busy reports whether the server said that it holds data or has an app.
func (s Server) Busy() bool { return s.Load != nil && !s.Load.Idle() }

// Idle reports whether the server said that it has neither. A server that did not answer is not idle and not busy.
func (s Server) Idle() bool { return s.Load != nil && s.Load.Idle() }

// MayBeInUse is false only for a server that is idle or has nothing to protect.
func (s Server) MayBeInUse() bool { return !s.NothingToProtect() && !s.Idle() }

// Hanging reports whether a job's call to the server may be hanging. A closed port fails a call at once.
func (s Server) Hanging() bool {
	return !s.NothingToProtect() && s.Load == nil && !errors.Is(s.PollErr, syscall.ECONNREFUSED)
}

// Ordinal is the pod's index in its StatefulSet, or -1 for a pod that no StatefulSet named.
func (s Server) Ordinal() int32 {
	suffix := s.Name[strings.LastIndex(s.Name, "-")+1:]
	ordinal, err := strconv.ParseInt(suffix, 10, 32)
	if err != nil {
		return -1
	}
	return int32(ordinal)
}

// Revision is the StatefulSet revision that the pod was made from.
func (s Server) Revision() string { return s.Labels[appsv1.StatefulSetRevisionLabel] }

// Ready reports whether the pod is Ready and not terminating.
func (s Server) Ready() bool { return s.DeletionTimestamp == nil && podutil.IsPodReady(s.Pod) }

// RemovalRequestedAt is when the pod's deletion or eviction was last refused. It is zero if none ever was.
func (s Server) RemovalRequestedAt() time.Time {
	at, _ := time.Parse(time.RFC3339Nano, s.Annotations[server.RequestedAnnotation])
	return at
}

// NodeLeaving reports whether a node is cordoned, or tainted by keelson's lifecycle module or by a node autoscaler.
func NodeLeaving(node *corev1.Node) bool {
	autoscalerTaints := []string{"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"}
	return node.Spec.Unschedulable || nodes.AgentAsksForDrain(node) || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return slices.Contains(autoscalerTaints, taint.Key)
	})
}
