package lifecycle_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// runPoolCases runs one case at a time, as the brakes count the whole cluster.
func runPoolCases(t *testing.T, cases map[string]func(*lifecycletest.Pool)) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0", "--replicas", "0")
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			p := &lifecycletest.Pool{T: t, Cluster: c, Namespace: c.Namespace(t)}
			Must(t, c.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: p.Namespace + "-witness"}}))
			run(p)
			Must(t, errors.Join(p.Keelson.Stop(), c.DeleteAllOf(t.Context(), &corev1.Node{})))
		})
	}
}
