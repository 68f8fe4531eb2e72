package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	pluginsv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// BenchmarkGangs measures the time from the creation of a gang's first member to the bind of its last.
func BenchmarkGangs(b *testing.B) {
	c := newCluster(b, 1000)
	c.createNodeObjects()
	var pid int
	var stop func()
	c.schedule([]*corev1.Pod{shapes.Pod("first", "1")}, func() { pid, stop = keelson(c) })
	defer stop()
	for _, size := range []int{16, 160, 1600} {
		var seconds, cpu []float64
		for run := range *runs {
			members := c.newGang(fmt.Sprint("gang-", size, "-", run), size, func(name string) *corev1.Pod { return shapes.Pod(name, "2") })
			before := idleUsage(b, pid)
			var began time.Time
			bound := c.schedule(members, func() { began = time.Now() })
			seconds = append(seconds, bound.Sub(began).Seconds())
			cpu = append(cpu, idleUsage(b, pid).cpuSeconds-before.cpuSeconds)
			c.cleanUp()
		}
		fmt.Printf("\na gang of %d: %.2f s, and %.1f ms of CPU for each member\n", size, median(seconds), 1000*median(cpu)/float64(size))
	}
}

// newGang creates a PodGroup, and returns its members, which it does not create.
func (c *cluster) newGang(name string, size int, shape func(name string) *corev1.Pod) (members []*corev1.Pod) {
	group := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"minMember": int64(size)}}}
	group.SetGroupVersionKind(pluginsv1alpha1.SchemeGroupVersion.WithKind("PodGroup"))
	group.SetNamespace(pendingNamespace)
	group.SetName(name)
	Must(c.b, c.Create(c.b.Context(), group))
	for i := range size {
		pod := shape(fmt.Sprint(name, "-", i))
		pod.Labels = map[string]string{pluginsv1alpha1.PodGroupLabel: name}
		members = append(members, pod)
	}
	return members
}
