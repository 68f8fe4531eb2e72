package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shapes"
)

func TestAPodReplacedDuringAGapInTheWatchFreesItsNodeAndEndsNoProcess(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "2", "--replicas", "0")
	proxy := newAPIProxy(t, c)
	keelson := c.Daemon(t, "--kubeconfig", proxy.kubeconfig)
	first := create(t, c, "default", on("node-0", shapes.Pod("name", "15", "15")))
	awaitPhase(t, c, first, corev1.PodRunning)
	awaitRefusal(t, c, create(t, c, "default", on("node-0", shapes.Pod("waits", "15"))), "Insufficient cpu")

	proxy.deafen("pods")
	Must(t, c.Delete(t.Context(), first))
	Eventually(t, gone(t, c, first))
	second := shapes.Pod("name", "1")
	second.Spec.NodeName = "node-1"
	awaitPhase(t, c, create(t, c, "default", second), corev1.PodRunning)
	proxy.expire("pods")
	c.Annotate(t, second, "example.com/event", "1")

	awaitPhase(t, c, Read[corev1.Pod](t, c, "default", "waits"), corev1.PodRunning)
	Must(t, Want("whether keelson has exited", exited(keelson), false))
}
