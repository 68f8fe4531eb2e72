package scheduler_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// The pods exist before keelson starts, so that it finds them side by side in its queue.
func TestExecutorsAreBatchedAlthoughEachHasItsOwnLabel(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "4", "--replicas", "0")
	var pods []*corev1.Pod
	for i := range 20 {
		pod := shapes.Pod(fmt.Sprint("executor-", i), "1")
		pod.Labels = map[string]string{"spark-exec-id": fmt.Sprint(i)}
		directory := &corev1.HostPathVolumeSource{Path: "/data/" + pod.Name}
		pod.Spec.Volumes = []corev1.Volume{{Name: "local", VolumeSource: corev1.VolumeSource{HostPath: directory}}}
		pods = append(pods, CreatePod(t, c, metav1.NamespaceDefault, pod))
	}
	keelson := c.Daemon(t)
	for _, pod := range pods {
		AwaitPhase(t, c, pod, corev1.PodRunning)
	}
	hints := c.Scrape(t, keelson).Sum("scheduler_batch_attempts_total", "result", "hint_used")
	Must(t, Want("whether any was batched", hints > 0, true))
}
