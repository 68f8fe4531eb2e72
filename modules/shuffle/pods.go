package shuffle

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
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
	// preemptorAnnotation names, as namespace/name/UID, the pod for which a scheduler last tried to delete the server.
	preemptorAnnotation = "keelson.io/preemptor"
	// nettyAnnotation is the configured Netty port, which is part of some server IDs.
	nettyAnnotation = "keelson.io/netty-port"
)

// Values of server.ReleasedLabel. Only the first lets a running server be deleted.
const (
	releasedDrained = "drained"
	releasedStopped = "stopped"
)

// errNotAsked stands for the answer of a pod until it has given one.
var errNotAsked = errors.New("it has not been asked")

// member is one server's pod, and what is known of it.
type member struct {
	*corev1.Pod
	nodeGone, nodeLeaving bool
	// preempted says that the pod which a scheduler wants in this one's place is still waiting.
	preempted    bool
	registration registration
	// load is nil if the server did not say what it holds, and pollErr is then the reason.
	load    *uniffle.Load
	pollErr error
}

// poll asks the server what it holds. It also asks one whose status says that it is not
// running, since that status is old if the kubelet is slow or cut off.
func (m *member) poll(ctx context.Context, client *uniffle.Client) {
	if m.abandoned() != "" {
		return
	}
	load, err := client.Load(ctx, address(m.Pod, m.Annotations[server.HTTPPortAnnotation]))
	if err != nil {
		m.pollErr = err
		return
	}
	m.load = &load
}

// busy reports whether the server said that it holds data or has a job.
func (m member) busy() bool { return m.load != nil && !m.load.Idle() }

// idle reports whether the server said that it has neither. One that did not answer is not idle and not busy.
func (m member) idle() bool { return m.load != nil && m.load.Idle() }

// mayBeInUse is false only for a server that is idle, or has no data to lose.
func (m member) mayBeInUse() bool { return m.stopped() == "" && !m.idle() }

// silent reports whether a job's call to the server may be hanging. A closed port fails a call at once.
func (m member) silent() bool {
	return m.stopped() == "" && m.load == nil && !errors.Is(m.pollErr, syscall.ECONNREFUSED)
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

// abandoned says why the server's data is beyond saving, or is empty if it is not.
func (m member) abandoned() string {
	switch {
	case m.Annotations[ForceAnnotation] == "true":
		return "it is marked " + ForceAnnotation
	case m.DeletionTimestamp != nil:
		return "it is being deleted"
	case m.nodeGone:
		return "its node is gone"
	default:
		return ""
	}
}

// stopped says why the server has no data to lose, or is empty if it may have some.
func (m member) stopped() string {
	if why := m.abandoned(); why != "" {
		return why
	}
	if m.busy() || m.mayRun() {
		return ""
	}
	return "it is not running"
}

// mayRun goes by the main container, since a pod stays Pending while a sidecar is stuck.
func (m member) mayRun() bool {
	status, known := podutil.GetContainerStatus(m.Status.ContainerStatuses, server.Container)
	switch {
	case m.Status.Phase == corev1.PodUnknown:
		return true
	case known:
		return status.State.Running != nil && !podutil.IsPodTerminal(m.Pod)
	default:
		return m.Status.Phase == corev1.PodRunning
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
// Uniffle advertises RSS_IP as it is given, which is the pod's IP.
func (m member) is(node uniffle.Node) bool {
	if node.IP == "" || node.IP != m.Status.PodIP {
		return false
	}
	sameHTTP := strconv.Itoa(node.JettyPort) == m.Annotations[server.HTTPPortAnnotation]
	sameRPC := strconv.Itoa(node.GRPCPort) == m.Annotations[server.RPCPortAnnotation]
	return sameHTTP || sameRPC
}

// ids returns the server's ID as coordinators know it, or else both forms that it can take.
func (m member) ids(coordinators coordinatorStates) []string {
	ids := sets.New[string]()
	for _, c := range coordinators {
		for _, node := range c.nodesOf(m) {
			// The ID becomes a line of the exclusion file.
			if isEntry(node.ID) {
				ids.Insert(node.ID)
			}
		}
	}
	rpc := address(m.Pod, m.Annotations[server.RPCPortAnnotation])
	if len(ids) == 0 && rpc.IsValid() {
		plain := fmt.Sprintf("%s-%d", rpc.Addr(), rpc.Port())
		nettyPort, err := strconv.Atoi(m.Annotations[nettyAnnotation])
		if err != nil {
			nettyPort = defaultNettyPort
		}
		ids.Insert(plain, fmt.Sprintf("%s-%d", plain, nettyPort))
	}
	return sets.List(ids)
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
