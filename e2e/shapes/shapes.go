// Package shapes builds pods for tests of placement.
package shapes

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The devices that tests use.
const (
	GPU corev1.ResourceName = "example.com/gpu"
	NIC corev1.ResourceName = "example.com/nic"
)

// Pod builds a Guaranteed pod for keelson's scheduler. Each container is written
// as "[init|sidecar] CPUS [memory=1Gi] [gpu=1] [nic=1] [other-name=1]".
func Pod(name string, containers ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID("uid-" + name)},
		Spec:       corev1.PodSpec{SchedulerName: "keelson"},
	}
	for i, text := range containers {
		c, list := corev1.Container{Name: fmt.Sprint("c", i), Image: "app"}, &pod.Spec.Containers
		limits := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}
		for word := range strings.FieldsSeq(text) {
			switch key, value, isPair := strings.Cut(word, "="); {
			case word == "sidecar":
				c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
				fallthrough
			case word == "init":
				list = &pod.Spec.InitContainers
			case key == "gpu" || key == "nic":
				limits[corev1.ResourceName("example.com/"+key)] = resource.MustParse(value)
			case isPair:
				limits[corev1.ResourceName(key)] = resource.MustParse(value)
			default:
				limits[corev1.ResourceCPU] = resource.MustParse(word)
			}
		}
		c.Resources = corev1.ResourceRequirements{Limits: limits, Requests: limits.DeepCopy()}
		*list = append(*list, c)
	}
	return pod
}

// Burstable takes away the pod's CPU limits.
func Burstable(pod *corev1.Pod) *corev1.Pod {
	for _, c := range pod.Spec.Containers {
		delete(c.Resources.Limits, corev1.ResourceCPU)
	}
	return pod
}

// Limits bounds the containers of random pods. A zero leaves a resource out.
type Limits struct{ CPUs, MemoryGi, HugePagesGi, GPUs, NICs int }

// Random has up to two init containers or sidecars, and up to three app containers.
func Random(r *rand.Rand, name string, most Limits) *corev1.Pod {
	// Small amounts are the more common.
	upTo := func(n int) int { return 1 + r.IntN(1+r.IntN(n)) }
	container := func(kind string) string {
		text := fmt.Sprintf("%s %d memory=%dGi", kind, upTo(most.CPUs), upTo(most.MemoryGi))
		if r.IntN(6) == 0 {
			text += " 500m"
		}
		for _, extra := range []struct {
			format string
			most   int
		}{{" hugepages-2Mi=%dGi", most.HugePagesGi}, {" gpu=%d", most.GPUs}, {" nic=%d", most.NICs}} {
			if extra.most > 0 && r.IntN(5) == 0 {
				text += fmt.Sprintf(extra.format, upTo(extra.most))
			}
		}
		return text
	}
	var containers []string
	for range []int{0, 0, 0, 1, 1, 2}[r.IntN(6)] {
		containers = append(containers, container([]string{"init", "sidecar"}[r.IntN(2)]))
	}
	for range []int{1, 1, 1, 1, 2, 2, 3}[r.IntN(7)] {
		containers = append(containers, container(""))
	}
	if pod := Pod(name, containers...); r.IntN(12) > 0 {
		return pod
	}
	return Burstable(Pod(name, containers...))
}

// Describe writes a pod's shape for a test's failure message.
func Describe(pod *corev1.Pod) string {
	var parts []string
	for i, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		text := map[bool]string{true: "init", false: "app"}[i < len(pod.Spec.InitContainers)]
		if c.RestartPolicy != nil {
			text = "sidecar"
		}
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
			text += fmt.Sprintf(" %s=%s", name, new(c.Resources.Limits[name]))
		}
		parts = append(parts, text)
	}
	return pod.Name + " [" + strings.Join(parts, "; ") + "]"
}
