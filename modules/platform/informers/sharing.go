package informers

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxShared bounds each pool. A part that is forgotten is only not shared further.
const maxShared = 4096

// sharedParts keeps one copy of each part that pods from the same template have in common.
type sharedParts struct {
	metadata pool[metav1.ObjectMeta, *metav1.ObjectMeta]
	specs    pool[corev1.PodSpec, *corev1.PodSpec]
	statuses pool[corev1.PodStatus, *corev1.PodStatus]
	// amounts is for pods that differ in something else. Each list takes some 700 bytes, and a container has five.
	amounts pool[corev1.ResourceRequirements, *corev1.ResourceRequirements]
}

// share needs a pod that has been through cut, and so has slices of containers that are its own.
func (s *sharedParts) share(pod *corev1.Pod) {
	metadata := s.metadata.get(metav1.ObjectMeta{
		Namespace: pod.Namespace, Labels: pod.Labels, Annotations: pod.Annotations, OwnerReferences: pod.OwnerReferences,
	}, nil)
	pod.Namespace = metadata.Namespace
	pod.Labels = metadata.Labels
	pod.Annotations = metadata.Annotations
	pod.OwnerReferences = metadata.OwnerReferences

	// These differ even between replicas.
	node, hostname, volumes := pod.Spec.NodeName, pod.Spec.Hostname, pod.Spec.Volumes
	pod.Spec.NodeName, pod.Spec.Hostname, pod.Spec.Volumes = "", "", nil
	pod.Spec = s.specs.get(pod.Spec, s.shareInSpec)
	pod.Spec.NodeName, pod.Spec.Hostname, pod.Spec.Volumes = node, hostname, volumes

	if node == "" {
		return
	}
	status := s.statuses.get(corev1.PodStatus{
		InitContainerStatuses: pod.Status.InitContainerStatuses,
		ContainerStatuses:     pod.Status.ContainerStatuses,
		Resources:             pod.Status.Resources,
		AllocatedResources:    pod.Status.AllocatedResources,
	}, nil)
	pod.Status.InitContainerStatuses = status.InitContainerStatuses
	pod.Status.ContainerStatuses = status.ContainerStatuses
	pod.Status.Resources = status.Resources
	pod.Status.AllocatedResources = status.AllocatedResources
}

func (s *sharedParts) shareInSpec(spec *corev1.PodSpec) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Resources = s.amounts.get(containers[i].Resources, nil)
		}
	}
}

// pool finds equal values by their protobuf encoding. The zero value is ready for use.
type pool[T any, P interface {
	*T
	Marshal() ([]byte, error)
}] struct {
	mu    sync.Mutex
	known map[string]*T
}

// get returns the first of the values that were equal to this one. ifNew, unless nil, may change such a first value into an equal one.
func (p *pool[T, P]) get(value T, ifNew func(*T)) T {
	key, err := P(&value).Marshal()
	if err != nil {
		return value
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if first := p.known[string(key)]; first != nil {
		return *first
	}
	if p.known == nil || len(p.known) >= maxShared {
		p.known = map[string]*T{}
	}
	if ifNew != nil {
		ifNew(&value)
	}
	p.known[string(key)] = &value
	return value
}
