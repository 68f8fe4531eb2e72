package kubelet

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
)

type podCondition string

const (
	ready     podCondition = "ready"
	unready   podCondition = "unready"
	crashed   podCondition = "CrashLoopBackOff"
	unpulled  podCondition = "ImagePullBackOff"
	succeeded podCondition = "succeeded"
	failed    podCondition = "failed"
	rejected  podCondition = "rejected"
)

func (c podCondition) running() bool { return c == ready || c == unready }

func conditionOf(pod *corev1.Pod, state *podState) podCondition {
	knob := pod.Annotations[knobs.PodState]
	switch {
	case state.rejection != nil:
		return rejected
	case knob == knobs.Failed:
		return failed
	case !state.active:
		return succeeded
	case slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return strings.HasSuffix(c.Image, knobs.BrokenTag) }):
		return unpulled
	case knob == knobs.Crashed:
		return crashed
	case knob == knobs.Unready:
		return unready
	default:
		return ready
	}
}

func statusPatch(pod *corev1.Pod, hostIP string, state *podState, condition podCondition) ([]byte, error) {
	now := metav1.Now()
	status := corev1.PodStatus{Phase: corev1.PodRunning, StartTime: pod.Status.StartTime, HostIP: hostIP, PodIP: state.ip}
	if status.StartTime == nil {
		status.StartTime = &now
	}
	container := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: state.started}}
	switch condition {
	case rejected:
		status = corev1.PodStatus{
			Phase:     corev1.PodFailed,
			StartTime: &now,
			Reason:    state.rejection.Reason,
			Message:   "Pod was rejected: " + state.rejection.Message,
		}
	case succeeded:
		status.Phase = corev1.PodSucceeded
		container = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: now}}
	case failed:
		status.Phase = corev1.PodFailed
		container = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1, FinishedAt: now}}
	case unpulled:
		status.Phase = corev1.PodPending
		fallthrough
	case crashed:
		container = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: string(condition)}}
	case ready, unready:
	}
	if condition != rejected {
		readiness := corev1.ConditionFalse
		if condition == ready {
			readiness = corev1.ConditionTrue
		}
		status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: *status.StartTime},
			{Type: corev1.ContainersReady, Status: readiness, LastTransitionTime: now},
			{Type: corev1.PodReady, Status: readiness, LastTransitionTime: now},
		}
		for _, c := range pod.Spec.Containers {
			status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
				Name:    c.Name,
				Image:   c.Image,
				State:   container,
				Ready:   condition == ready,
				Started: new(condition.running()),
			})
		}
	}
	// The UID keeps the patch off a later pod of the same name.
	return json.Marshal(struct {
		metav1.ObjectMeta `json:"metadata"`
		Status            corev1.PodStatus `json:"status"`
	}{ObjectMeta: metav1.ObjectMeta{UID: pod.UID}, Status: status})
}

// recordRejection is best effort, as a kubelet's Events are.
func (k *Kubelets) recordRejection(ctx context.Context, pod *corev1.Pod, rejection *machine.Rejection) {
	_, _ = k.kube.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name + "."},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Source:         corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName},
		Type:           corev1.EventTypeWarning,
		Reason:         rejection.Reason,
		Message:        rejection.Message,
		LastTimestamp:  metav1.Now(),
	}, metav1.CreateOptions{})
}
