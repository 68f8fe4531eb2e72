package scheduler_test

import (
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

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

func TestABindWhoseAnswerIsLostKeepsItsRoomWhileTheWatchLags(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "1", "--replicas", "0")
	proxy := NewAPIProxy(t, c, loseAnswersToBinds)
	node := Read[corev1.Node](t, c, "", "node-0")
	c.Merge(t, node, `{"spec":{"unschedulable":true}}`)
	c.Daemon(t, "--kubeconfig", proxy.Kubeconfig)
	// The node has room for one of these, and neither is aligned.
	for _, name := range []string{"first", "second"} {
		AwaitUnschedulable(t, c, CreatePod(t, c, "default", shapes.Burstable(shapes.Pod(name, "20"))), "unschedulable")
	}

	proxy.Deafen("pods")
	c.Merge(t, node, `{"spec":{"unschedulable":false}}`)
	bound := func() int { return len(c.Pods(t, "default", client.MatchingFields{"spec.nodeName": node.Name})) }
	Eventually(t, func() error {
		return Want("whether keelson has settled the bind", bound() > 1 || len(c.Events(t, "default", "Scheduled")) > 0, true)
	})
	Must(t, Want("pods on the node", bound(), 1))
}

func loseAnswersToBinds(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) != "binding" {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		http.Error(w, "the answer is lost", http.StatusBadGateway)
	})
}
