package lifecycle_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// runPoolCases runs one case at a time, as the safety limits count the whole cluster.
func runPoolCases(t *testing.T, cases map[string]func(*lifecycletest.Pool)) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0", "--replicas", "0")
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			p := &lifecycletest.Pool{T: t, Cluster: c, Namespace: c.Namespace(t)}
			Must(t, c.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: p.Namespace + "-witness"}}))
			// Even a case that fails must not leave its nodes to the next.
			t.Cleanup(func() { Must(t, c.DeleteAllOf(context.WithoutCancel(t.Context()), &corev1.Node{})) })
			run(p)
			if p.Keelson != nil {
				Must(t, p.Keelson.Stop())
			}
		})
	}
}

// step runs one named part of a story, and ends the story if that part fails.
func step(t *testing.T, name string, run func(*testing.T)) {
	t.Helper()
	if !t.Run(name, run) {
		t.FailNow()
	}
}

// passes is how many passes the controller has made.
func passes(p *lifecycletest.Pool) float64 {
	return p.Metric("controller_runtime_reconcile_total", "controller", "lifecycle")
}

// listNodes runs "keelson nodes list".
func listNodes(p *lifecycletest.Pool) string {
	out, err := p.Cluster.Run(p.T, "nodes", "list", "--config", p.Config)
	if err != nil {
		p.Fatalf("%v: %s", err, out)
	}
	return out
}
