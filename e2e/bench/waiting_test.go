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

// BenchmarkWaiting measures what pods cost while they wait for zones. Each zone has at most 15 CPUs, and they ask for 16.
func BenchmarkWaiting(b *testing.B) {
	const (
		pods, distinctShapes = 5000, 500
		gangs, gangSize      = 25, 4
		window               = 10 * time.Second
	)
	c := newCluster(b, 1000)
	c.createNodeObjects()
	var pid int
	c.schedule([]*corev1.Pod{shapes.Pod("first", "1")}, func() { pid, _ = keelson(c) })
	measure := func(name string) {
		before := idleUsage(b, pid)
		time.Sleep(window)
		after := usageOf(b, pid)
		fmt.Printf("%s: %.1f%% of a core, %.0f MiB, %.1f CPU seconds so far\n",
			name, 100*(after.cpuSeconds-before.cpuSeconds)/window.Seconds(), after.residentMiB, after.cpuSeconds)
	}
	measure("nothing waits")

	var singles []*corev1.Pod
	for i := range pods {
		pod := shapes.Pod(fmt.Sprint("waits-", i), fmt.Sprintf("16 memory=%dMi", 1024+i%distinctShapes))
		singles = append(singles, c.fromTemplate(pod, pendingNamespace, "keelson"))
	}
	Must(b, c.store(singles...))
	measure(fmt.Sprintf("%d pods of %d shapes wait", pods, distinctShapes))

	for i := range gangs {
		group := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"minMember": int64(gangSize)}}}
		group.SetGroupVersionKind(pluginsv1alpha1.SchemeGroupVersion.WithKind("PodGroup"))
		group.SetNamespace(pendingNamespace)
		group.SetName(fmt.Sprint("gang-", i))
		Must(b, c.Create(b.Context(), group))
		for member := range gangSize {
			pod := shapes.Pod(fmt.Sprint(group.GetName(), "-", member), "16")
			pod.Labels = map[string]string{pluginsv1alpha1.PodGroupLabel: group.GetName()}
			Must(b, c.store(c.fromTemplate(pod, pendingNamespace, "keelson")))
		}
	}
	measure(fmt.Sprintf("%d gangs of %d wait as well", gangs, gangSize))
}
