package ledger

import (
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// tick orders what the ledger sees. It is close to nanoseconds of wall time.
type tick int64

const (
	// horizon is after all that has happened or is in flight.
	horizon tick = math.MaxInt64 / 2
	never   tick = math.MaxInt64
)

// statusDelay is how long before we hear of it a pod may have finished.
const statusDelay = tick(2 * time.Second)

// entry is one pod on one node. The kubelet admits it between bound and
// admitted, and frees its share between leaving and gone.
type entry struct {
	uid    types.UID
	hash   uint64
	demand *kubelet.Demand // nil if no node would align the pod

	bound, admitted, started, leaving, gone tick
	// arrived orders the pods as the kubelet hears of them. It is never until
	// the bind shows in the API.
	arrived tick
	// turn is set while the bind is held back, and gets the decision.
	turn chan error
	// reported is set once a report has included the pod.
	reported bool
	// footprints is where the pod can be, if more is known than its shape tells.
	footprints []kubelet.Placement
}

func newEntry(pod *corev1.Pod, demand *kubelet.Demand, bound tick) *entry {
	return &entry{
		uid: uidOf(pod), hash: nameHash(pod.Namespace, pod.Name), demand: demand,
		bound: bound, admitted: never, started: never, leaving: never, gone: never, arrived: never,
	}
}

// uidOf is the UID that the kubelet knows, which for a static pod is not the API's.
func uidOf(pod *corev1.Pod) types.UID {
	if static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static != "" {
		return types.UID(static)
	}
	return pod.UID
}

// observe notes what the pod's status proves, and reports whether that is news.
func (e *entry) observe(pod *corev1.Pod, now tick) (news bool) {
	mark := func(at *tick, happened bool) {
		if happened && *at == never {
			*at, news = now, true
		}
	}
	mark(&e.arrived, true)
	mark(&e.admitted, pod.Status.StartTime != nil || pod.Status.Phase == corev1.PodRunning)
	mark(&e.started, pod.Status.Phase == corev1.PodRunning)
	mark(&e.leaving, pod.DeletionTimestamp != nil)
	return news
}

func scheduledAt(pod *corev1.Pod) tick {
	at := pod.CreationTimestamp
	if _, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled); scheduled != nil && !scheduled.LastTransitionTime.IsZero() {
		at = scheduled.LastTransitionTime
	}
	return tick(max(0, at.Unix()) * int64(time.Second))
}

func (e *entry) live() bool { return e.gone == never }

// deadline is the latest that the kubelet can have judged the pod.
func (e *entry) deadline() tick { return min(e.admitted, e.gone, horizon) }
