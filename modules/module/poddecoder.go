package module

import (
	"bytes"

	corev1 "k8s.io/api/core/v1"
)

// These are the numbers of fields in k8s.io/api's generated.proto.
const (
	podMetadata, podSpec, podStatus = 1, 2, 3

	metadataManagedFields = 17

	specContainers, specInitContainers     = 2, 20
	statusContainers, statusInitContainers = 8, 10
)

// encodedPod is a pod without the fields that trimming would drop, which are most of its size.
type encodedPod struct {
	// own lacks the containers and their statuses.
	own []byte
	// containers has nothing but those. They take the longest to decode, and replicas share them.
	containers *corev1.Pod
}

// decode gives the pod containers that it shares with others. Trimming copies them.
func (e encodedPod) decode(into *corev1.Pod) error {
	err := into.Unmarshal(e.own)
	into.Spec.InitContainers = e.containers.Spec.InitContainers
	into.Spec.Containers = e.containers.Spec.Containers
	into.Status.InitContainerStatuses = e.containers.Status.InitContainerStatuses
	into.Status.ContainerStatuses = e.containers.Status.ContainerStatuses
	return err
}

// podSplitter makes the encodedPods of one page.
type podSplitter struct {
	unread, containers wireFields
	// decoded is by the encoding of the containers.
	decoded map[string]*corev1.Pod
	// These two are buffers.
	slim, part []byte
}

func newPodSplitter() *podSplitter {
	const (
		command, args, env, volumeMounts, envFrom                    = 3, 4, 7, 9, 19
		mountName                                                    = 1
		state, lastState, ready, restarts, containerID, mountsStatus = 2, 3, 4, 5, 8, 12
	)
	inContainer := wireFields{command: nil, args: nil, env: nil, envFrom: nil, volumeMounts: {mountName: nil}}
	inStatus := wireFields{state: nil, lastState: nil, ready: nil, restarts: nil, containerID: nil, mountsStatus: nil}
	return &podSplitter{
		unread: wireFields{
			podMetadata: {metadataManagedFields: nil},
			podSpec:     {specContainers: inContainer, specInitContainers: inContainer},
			podStatus:   {statusContainers: inStatus, statusInitContainers: inStatus},
		},
		containers: wireFields{
			podSpec:   {specContainers: nil, specInitContainers: nil},
			podStatus: {statusContainers: nil, statusInitContainers: nil},
		},
		decoded: map[string]*corev1.Pod{},
	}
}

func (s *podSplitter) split(whole []byte) (pod encodedPod, err error) {
	s.slim, err = s.unread.appendRest(s.slim[:0], whole)
	if err != nil {
		return pod, err
	}
	// What has been read once cannot fail the second time.
	s.part, _ = s.containers.appendRest(s.part[:0], s.slim)
	pod.own = bytes.Clone(s.part)
	s.part, _ = s.containers.appendOnly(s.part[:0], s.slim)
	pod.containers = s.decoded[string(s.part)]
	if pod.containers == nil {
		pod.containers = &corev1.Pod{}
		s.decoded[string(s.part)] = pod.containers
		err = pod.containers.Unmarshal(s.part)
	}
	return pod, err
}
