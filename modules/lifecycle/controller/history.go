package controller

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/lifecycle/health"
)

const (
	firstBackOff   = 2 * time.Second
	longestBackOff = time.Minute
	// dryRunBackOff is long because a dry run leaves the pod in place, and saying so once is enough.
	dryRunBackOff = time.Hour
)

// evictionHistory is what this leader has done on one node since the node was tainted.
type evictionHistory struct {
	lastTurn uint64
	backOffs map[types.UID]backOff
	// originals has an entry for each workload that has lost a pod here. It holds the pods
	// that the workload had here at that moment. Any other pod of it is a replacement.
	originals map[workload]sets.Set[types.UID]
	// skipped holds the pods that have had their EvictionSkipped Event.
	skipped sets.Set[types.UID]
}

type backOff struct {
	length time.Duration
	until  time.Time
}

// workload stands for whatever would replace a pod: its controller, or else whoever reuses its name.
type workload struct {
	controller types.UID
	pod        types.NamespacedName
}

func workloadOf(pod *corev1.Pod) workload {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return workload{controller: owner.UID}
	}
	return workload{pod: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}}
}

func newEvictionHistory() *evictionHistory {
	return &evictionHistory{
		backOffs:  map[types.UID]backOff{},
		originals: map[workload]sets.Set[types.UID]{},
		skipped:   sets.New[types.UID](),
	}
}

// wouldLoop reports whether the taint fails to keep the pod's workload off the node.
// Evicting such a pod would only bring another, and use up the eviction rate of every node.
func (h *evictionHistory) wouldLoop(candidate health.Candidate) bool {
	originals, evictedBefore := h.originals[workloadOf(candidate.Pod)]
	cameBack := evictedBefore && !originals.Has(candidate.Pod.UID)
	return candidate.ToleratesTaint || cameBack
}

// retryAt is zero for a pod that has not been tried.
func (h *evictionHistory) retryAt(pod *corev1.Pod) time.Time { return h.backOffs[pod.UID].until }

func (h *evictionHistory) recordEviction(evicted *corev1.Pod, podsOnNode []*corev1.Pod) {
	key := workloadOf(evicted)
	if h.originals[key] != nil {
		return
	}
	h.originals[key] = sets.New[types.UID]()
	for _, pod := range podsOnNode {
		if workloadOf(pod) == key {
			h.originals[key].Insert(pod.UID)
		}
	}
}

func (h *evictionHistory) recordRefusal(pod *corev1.Pod, now time.Time) {
	doubled := 2 * h.backOffs[pod.UID].length
	length := min(max(doubled, firstBackOff), longestBackOff)
	h.backOffs[pod.UID] = backOff{length: length, until: now.Add(length)}
}

func (h *evictionHistory) recordDryRun(pod *corev1.Pod, now time.Time) {
	h.backOffs[pod.UID] = backOff{length: dryRunBackOff, until: now.Add(dryRunBackOff)}
}

// forgetDeleted drops what is known of the pods that are no longer on the node.
func (h *evictionHistory) forgetDeleted(podsOnNode []*corev1.Pod) {
	present := sets.New[types.UID]()
	for _, pod := range podsOnNode {
		present.Insert(pod.UID)
	}
	maps.DeleteFunc(h.backOffs, func(uid types.UID, _ backOff) bool { return !present.Has(uid) })
	h.skipped = h.skipped.Intersection(present)
}
