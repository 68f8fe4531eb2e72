package profile

import (
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
)

// PodPatch returns the patch that gives a pod what it would have got from a patched template. The pod must have a
// container.
func (in Injector) PodPatch(pod *corev1.Pod) Patch {
	g, found := GroupOf(in.Cluster, pod)
	// Another webhook, such as a service mesh's, may have put its own container first.
	rayIndex := 0
	if found && len(g.Pod.Containers) > 0 {
		rayIndex = max(0, containerIndex(pod.Spec.Containers, g.rayContainer().Name))
	}
	// From here on, the group stands for the pod itself.
	g.Role = RoleOf(pod)
	g.Pod = &pod.Spec
	g.pointer = "/spec"

	var p Patch
	// These operations come first, because adding keelson's init container shifts the other init containers.
	if in.Profile.TLS == TLSKeelson {
		for i, container := range pod.Spec.Containers {
			if i != rayIndex && dialsRay(container) {
				p.addTLS(pointer("/spec/containers").index(i), container.Env, container.VolumeMounts)
			}
		}
		for i, container := range pod.Spec.InitContainers {
			if dialsRay(container) {
				p.addTLS(pointer("/spec/initContainers").index(i), container.Env, container.VolumeMounts)
			}
		}
	}
	in.addToPodSpec(&p, g, rayIndex)
	return p
}

// dialsRay recognises the containers that KubeRay adds to a pod and that connect to Ray.
func dialsRay(container corev1.Container) bool {
	return container.Name == "autoscaler" || container.Name == "wait-gcs-ready"
}

// CleanupPodPatch makes the token optional in a Redis cleanup pod, and is empty for any other pod. A foreground
// deletion removes the token's Secret before that pod starts, and the pod talks only to Redis.
func CleanupPodPatch(pod *corev1.Pod, prof Profile) Patch {
	if RoleOf(pod) != rayv1.RedisCleanupNode || prof.Auth != AuthToken {
		return nil
	}
	var p Patch
	for i, container := range pod.Spec.Containers {
		env := pointer("/spec/containers").index(i) + "/env"
		for j, variable := range container.Env {
			fromSecret := variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil
			if variable.Name == utils.RAY_AUTH_TOKEN_ENV_VAR && fromSecret {
				p.set(env.index(j)+"/valueFrom/secretKeyRef/optional", true)
			}
		}
	}
	return p
}
