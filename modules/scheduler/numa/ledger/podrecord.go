package ledger

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// podRecord is one pod on one node. The ledger never sees the kubelet act. It knows only that
//
//	the kubelet admits the pod         between boundAt and admittedAt, and
//	the kubelet frees its resources    between terminatingAt and goneAt.
//
// Each time is when this process saw the event, by its own clock. They are not the API's timestamps,
// which come from other machines' clocks, in whole seconds.
type podRecord struct {
	uid types.UID
	// nameHash is the pod's part in a fingerprint.
	nameHash uint64
	// demand is nil if no node would align the pod.
	demand *kubelet.Demand

	// boundAt is the earliest that the kubelet can have heard of the pod: when we released the bind,
	// or saw another scheduler's. It is 0 if that was before our time, and means nothing while the bind is held.
	boundAt timestamp
	// seenBoundAt is when we saw the bind in the API. It orders pods as the kubelet hears of them.
	// Only for a bind that we did not see happen is it the API's timestamp.
	seenBoundAt timestamp
	// admittedAt is when we saw a status.startTime, and runningAt when we saw the pod Running.
	admittedAt, runningAt timestamp
	// terminatingAt is when we saw a deletionTimestamp, or just before the pod finished by itself.
	terminatingAt timestamp
	// goneAt is when we saw the pod finished, or deleted from the API.
	goneAt timestamp

	// bindGate is set while the bind is held. It is closed to let the bind go, or gets an error to cancel it.
	bindGate chan error
	// reservedAt is when we reserved the pod, if we did.
	reservedAt timestamp
	// nominated says that we reserved the pod on the node where it had preempted.
	nominated bool
	// reported is set once a report has certainly included the pod.
	reported bool
	// placements is where a replay has found that the pod can be. It is nil if only the pod's shape is known.
	placements []kubelet.Placement
}

type podSet = sets.Set[*podRecord]

func newPodRecord(pod *corev1.Pod, demand *kubelet.Demand, boundAt timestamp) *podRecord {
	return &podRecord{
		uid:           kubelet.UIDOf(pod),
		nameHash:      nameHash(pod.Namespace, pod.Name),
		demand:        demand,
		boundAt:       boundAt,
		seenBoundAt:   never,
		admittedAt:    never,
		runningAt:     never,
		terminatingAt: never,
		goneAt:        never,
	}
}

// observe notes what a bound pod's status proves, and reports whether any of it is new.
func (p *podRecord) observe(pod *corev1.Pod, now timestamp) (changed bool) {
	note := func(at *timestamp, happened bool) {
		if happened && *at == never {
			*at = now
			changed = true
		}
	}
	running := pod.Status.Phase == corev1.PodRunning
	note(&p.seenBoundAt, true)
	note(&p.admittedAt, pod.Status.StartTime != nil || running)
	note(&p.runningAt, running)
	note(&p.terminatingAt, pod.DeletionTimestamp != nil)
	return changed
}

// scheduledAt is the time of the bind as the pod records it, in whole seconds.
func scheduledAt(pod *corev1.Pod) timestamp {
	at := pod.CreationTimestamp
	_, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	if scheduled != nil && !scheduled.LastTransitionTime.IsZero() {
		at = scheduled.LastTransitionTime
	}
	return timestamp(max(0, at.Unix()) * int64(time.Second))
}

func (p *podRecord) bindHeld() bool { return p.bindGate != nil }

func (p *podRecord) seenBound() bool { return p.seenBoundAt != never }

func (p *podRecord) admitted() bool { return p.admittedAt != never }

// terminating stays true once the pod is gone.
func (p *podRecord) terminating() bool { return p.terminatingAt != never }

func (p *podRecord) live() bool { return p.goneAt == never }

func (p *podRecord) awaitsAdmission() bool { return p.live() && !p.admitted() }

// inFlight says that the kubelet may admit the pod at any moment.
func (p *podRecord) inFlight() bool { return p.awaitsAdmission() && !p.bindHeld() }

// admissionDeadline is the latest time at which the kubelet can have admitted or rejected the pod.
func (p *podRecord) admissionDeadline() timestamp { return min(p.admittedAt, p.goneAt, afterInFlight) }
