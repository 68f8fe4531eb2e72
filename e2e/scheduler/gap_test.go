package scheduler_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestAPodReplacedDuringAGapInTheWatchFreesItsNodeAndEndsNoProcess(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "2", "--replicas", "0")
	proxy := NewAPIProxy(t, c)
	keelson := c.Daemon(t, "--kubeconfig", proxy.Kubeconfig)
	first := CreatePod(t, c, "default", OnNode("node-0", shapes.Pod("name", "15", "15")))
	AwaitPhase(t, c, first, corev1.PodRunning)
	AwaitUnschedulable(t, c, CreatePod(t, c, "default", OnNode("node-0", shapes.Pod("waits", "15"))), "Insufficient cpu")

	proxy.Deafen("pods")
	Must(t, c.Delete(t.Context(), first))
	Eventually(t, Gone(t, c, first))
	second := shapes.Pod("name", "1")
	second.Spec.NodeName = "node-1"
	AwaitPhase(t, c, CreatePod(t, c, "default", second), corev1.PodRunning)
	proxy.Expire("pods")
	c.Annotate(t, second, "example.com/event", "1")

	AwaitPhase(t, c, Read[corev1.Pod](t, c, "default", "waits"), corev1.PodRunning)
	Must(t, Want("whether keelson has exited", HasExited(keelson), false))
}
