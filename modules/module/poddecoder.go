package module

import (
	corev1 "k8s.io/api/core/v1"
)

// These are the numbers of fields in k8s.io/api's generated.proto.
const (
	podMetadata, podSpec, podStatus = 1, 2, 3

	metadataManagedFields = 17

	specContainers, specInitContainers     = 2, 20
	statusContainers, statusInitContainers = 8, 10
)

// podDecoder skips the fields that trimming would drop, which are most of a pod's size.
// Of the rest, containers and their statuses take the longest, so it decodes those once for all replicas.
type podDecoder struct {
	unread, containers wireFields
	// decoded is by the encoding of the containers.
	decoded map[string]*corev1.Pod
	// These two are buffers.
	slim, part []byte
}

func newPodDecoder() *podDecoder {
	const (
		command, args, env, volumeMounts, envFrom                    = 3, 4, 7, 9, 19
		mountName                                                    = 1
		state, lastState, ready, restarts, containerID, mountsStatus = 2, 3, 4, 5, 8, 12
	)
	inContainer := wireFields{command: nil, args: nil, env: nil, envFrom: nil, volumeMounts: {mountName: nil}}
	inStatus := wireFields{state: nil, lastState: nil, ready: nil, restarts: nil, containerID: nil, mountsStatus: nil}
	return &podDecoder{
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

// decode gives the pod containers that it shares with others. Trimming copies them.
func (d *podDecoder) decode(whole []byte, into *corev1.Pod) (err error) {
	d.slim, err = d.unread.appendRest(d.slim[:0], whole)
	if err != nil {
		return err
	}
	// What has been read once cannot fail the second time.
	d.part, _ = d.containers.appendOnly(d.part[:0], d.slim)
	shared := d.decoded[string(d.part)]
	if shared == nil {
		shared = &corev1.Pod{}
		if err := shared.Unmarshal(d.part); err != nil {
			return err
		}
		d.decoded[string(d.part)] = shared
	}
	into.Spec.InitContainers = shared.Spec.InitContainers
	into.Spec.Containers = shared.Spec.Containers
	into.Status.InitContainerStatuses = shared.Status.InitContainerStatuses
	into.Status.ContainerStatuses = shared.Status.ContainerStatuses
	d.part, _ = d.containers.appendRest(d.part[:0], d.slim)
	return into.Unmarshal(d.part)
}
