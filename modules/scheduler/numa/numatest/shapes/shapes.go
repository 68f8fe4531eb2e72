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

// These are the devices that tests use.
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
		c, isInit := parseContainer(fmt.Sprint("c", i), text)
		if isInit {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
		} else {
			pod.Spec.Containers = append(pod.Spec.Containers, c)
		}
	}
	return pod
}

func parseContainer(name, text string) (c corev1.Container, isInit bool) {
	c = corev1.Container{Name: name, Image: "app"}
	limits := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}
	for word := range strings.FieldsSeq(text) {
		key, value, isPair := strings.Cut(word, "=")
		switch {
		case word == "sidecar":
			isInit = true
			c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		case word == "init":
			isInit = true
		case key == "gpu":
			limits[GPU] = resource.MustParse(value)
		case key == "nic":
			limits[NIC] = resource.MustParse(value)
		case isPair:
			limits[corev1.ResourceName(key)] = resource.MustParse(value)
		default:
			limits[corev1.ResourceCPU] = resource.MustParse(word)
		}
	}
	c.Resources = corev1.ResourceRequirements{Limits: limits, Requests: limits.DeepCopy()}
	return c, isInit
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

// Random has up to two init containers or sidecars, and up to three app containers. One pod in twelve is Burstable.
func Random(r *rand.Rand, name string, most Limits) *corev1.Pod {
	var containers []string
	for range pick(r, 0, 0, 0, 1, 1, 2) {
		containers = append(containers, randomContainer(r, pick(r, "init", "sidecar"), most))
	}
	for range pick(r, 1, 1, 1, 1, 2, 2, 3) {
		containers = append(containers, randomContainer(r, "", most))
	}
	pod := Pod(name, containers...)
	if r.IntN(12) == 0 {
		return Burstable(pod)
	}
	return pod
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomContainer(r *rand.Rand, kind string, most Limits) string {
	// Small amounts are the more common.
	upTo := func(n int) int { return 1 + r.IntN(1+r.IntN(n)) }
	text := fmt.Sprintf("%s %d memory=%dGi", kind, upTo(most.CPUs), upTo(most.MemoryGi))
	if r.IntN(6) == 0 {
		// The last amount of CPU wins.
		text += " 500m"
	}
	sometimesAdd := func(format string, limit int) {
		if limit > 0 && r.IntN(5) == 0 {
			text += fmt.Sprintf(format, upTo(limit))
		}
	}
	sometimesAdd(" hugepages-2Mi=%dGi", most.HugePagesGi)
	sometimesAdd(" gpu=%d", most.GPUs)
	sometimesAdd(" nic=%d", most.NICs)
	return text
}

// Describe writes a pod's shape for a test's failure message.
func Describe(pod *corev1.Pod) string {
	var parts []string
	for i, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		text := "app"
		if c.RestartPolicy != nil {
			text = "sidecar"
		} else if i < len(pod.Spec.InitContainers) {
			text = "init"
		}
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
			text += fmt.Sprintf(" %s=%s", name, new(c.Resources.Limits[name]))
		}
		parts = append(parts, text)
	}
	return pod.Name + " [" + strings.Join(parts, "; ") + "]"
}
