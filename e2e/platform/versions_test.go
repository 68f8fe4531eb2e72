package platform_test

import (
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestPodsAreScheduledOnKubernetes134(t *testing.T) {
	args := []string{"--kubernetes-version", "1.34", "--nodes", "1"}
	// .ci/run names a real kube-apiserver 1.34. Otherwise, the built-in one emulates that version.
	if binary := os.Getenv("KUBE_APISERVER_134"); binary != "" {
		args = append(args, "--kube-apiserver", binary)
	}
	c := bin.Start(t, args...)
	version, err := c.Kube.Discovery().ServerVersion()
	Must(t, err)
	Must(t, Want("the API version", version.EmulationMinor, "34"))
	t.Log("API server", version.GitVersion)
	AwaitPhase(t, c, CreatePod(t, c, "default", shapes.Pod("fits", "15")), corev1.PodRunning)
	AwaitPhase(t, c, CreatePod(t, c, "default", shapes.Pod("fits-too", "10")), corev1.PodRunning)
	AwaitUnschedulable(t, c, CreatePod(t, c, "default", shapes.Pod("other", "init 1", "4", "2")), "Insufficient cpu")
}

func TestInterleavedReplicasAreBatchedEvenOnKubernetes134(t *testing.T) {
	c := bin.Start(t, "--kubernetes-version", "1.34", "--nodes", "3", "--replicas", "0")
	var pods []*corev1.Pod
	for i := range 12 {
		pods = append(pods, CreatePod(t, c, "default", shapes.Pod(fmt.Sprintf("pod-%02d", i), fmt.Sprint(1+i%2))))
	}
	keelson := c.Daemon(t, "--modules", "scheduler")
	for _, pod := range pods {
		AwaitPhase(t, c, pod, corev1.PodRunning)
	}
	// In the order of their names, no pod would follow one of the same shape, and none would be batched.
	batched := c.Scrape(t, keelson).Sum("scheduler_batch_attempts_total", "result", "hint_used")
	Must(t, Want("whether any pod was batched", batched > 0, true))
}
