package shuffle

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// Our annotations on a server's pod.
const (
	// ForceAnnotation, set to "true", gives up the server's data.
	ForceAnnotation = "keelson.io/force-delete"
	// requestedAnnotation is when a deletion or eviction was last refused.
	requestedAnnotation = "keelson.io/drain-requested"
	// refreshAnnotation is how stale the server's count of apps can be.
	refreshAnnotation = "keelson.io/app-count-refresh"
	// nettyAnnotation is the configured Netty port, which is part of some server IDs.
	nettyAnnotation = "keelson.io/netty-port"
)

// Values of server.ReleasedLabel. Only the first lets a running server be deleted.
const (
	releasedDrained = "drained"
	releasedStopped = "stopped"
)

// member is one server's pod, and what is known of its node.
type member struct {
	*corev1.Pod
	nodeGone, nodeLeaving bool
}

// ordinal is -1 for a pod that no StatefulSet named.
func (m member) ordinal() int32 {
	n, err := strconv.ParseInt(m.Name[strings.LastIndex(m.Name, "-")+1:], 10, 32)
	if err != nil {
		return -1
	}
	return int32(n)
}

func (m member) revision() string { return m.Labels[appsv1.StatefulSetRevisionLabel] }

func (m member) ready() bool { return m.DeletionTimestamp == nil && podutil.IsPodReady(m.Pod) }

// stopped says why the server has no data to lose, or is empty if it may have some.
func (m member) stopped() string {
	status, known := podutil.GetContainerStatus(m.Status.ContainerStatuses, server.Container)
	switch {
	case m.Annotations[ForceAnnotation] == "true":
		return "it is marked " + ForceAnnotation
	case m.DeletionTimestamp != nil:
		return "it is being deleted"
	case m.nodeGone:
		return "its node is gone"
	// A pod stays Pending while a sidecar is stuck, though the server runs.
	case known && status.State.Running != nil && !podutil.IsPodTerminal(m.Pod), m.Status.Phase == corev1.PodUnknown:
		return ""
	case known || m.Status.Phase != corev1.PodRunning:
		return "it is not running"
	default:
		return ""
	}
}

func (m member) requestedAt() time.Time {
	at, _ := time.Parse(time.RFC3339Nano, m.Annotations[requestedAnnotation])
	return at
}

func address(pod *corev1.Pod, port string) netip.AddrPort {
	ip, _ := netip.ParseAddr(pod.Status.PodIP)
	number, _ := strconv.ParseUint(port, 10, 16)
	return netip.AddrPortFrom(ip, uint16(number))
}

// is matches a port as well, since servers of two services can share a host.
func (m member) is(node uniffle.Node) bool {
	listed, err := netip.ParseAddr(node.IP)
	return err == nil && listed == address(m.Pod, "").Addr() &&
		(strconv.Itoa(node.JettyPort) == m.Annotations[server.HTTPPortAnnotation] || strconv.Itoa(node.GRPCPort) == m.Annotations[server.RPCPortAnnotation])
}

// ids returns the server's ID as coordinators know it, or else both forms that it can take.
func (m member) ids(views []uniffle.View, settings serverSettings) (ids []string) {
	for _, view := range views {
		for _, node := range slices.Concat(view.Assignable, view.Excluded) {
			if m.is(node) && node.ID != "" && !strings.ContainsAny(node.ID, "\r\n") {
				ids = append(ids, node.ID)
			}
		}
	}
	if rpc := address(m.Pod, m.Annotations[server.RPCPortAnnotation]); len(ids) == 0 && rpc.IsValid() {
		plain := fmt.Sprintf("%s-%d", rpc.Addr(), rpc.Port())
		return []string{plain, fmt.Sprintf("%s-%d", plain, settings.of(m).nettyPort)}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// key is the server's name in status.targetKeys.
func (m member) key() string {
	return m.revision() + "/" + m.Name + "/" + m.Status.PodIP + ":" + m.Annotations[server.RPCPortAnnotation]
}

// leaving reports whether a node is on its way out, by hand, by lifecycle or by an autoscaler.
func leaving(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return strings.HasPrefix(t.Key, "keelson.io/") ||
			slices.Contains([]string{"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"}, t.Key)
	})
}
