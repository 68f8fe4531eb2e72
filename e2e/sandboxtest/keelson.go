package sandboxtest

import (
	"errors"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
)

// AwaitRollout returns the pods of keelson's Deployment, once no others are left.
func AwaitRollout(t *testing.T, c *Cluster) (pods []corev1.Pod) {
	t.Helper()
	Eventually(t, func() error {
		d := Read[appsv1.Deployment](t, c, "keelson-system", "keelson")
		pods = c.Pods(t, d.Namespace, client.MatchingLabels(d.Spec.Selector.MatchLabels))
		return errors.Join(
			Want("the generation", d.Status.ObservedGeneration, d.Generation),
			Want("pods", len(pods), int(*d.Spec.Replicas)),
			Want("updated replicas", d.Status.UpdatedReplicas, *d.Spec.Replicas),
			Want("ready replicas", d.Status.ReadyReplicas, *d.Spec.Replicas),
		)
	})
	return pods
}

// AwaitStatus waits for "keelson status" to pass or fail, and to say all of parts.
func AwaitStatus(t *testing.T, c *Cluster, passes bool, parts ...string) {
	t.Helper()
	Eventually(t, func() error {
		out, err := c.Run(t, "status", "--stale-after", "3s")
		return errors.Join(Want("the success of\n"+out, err == nil, passes), Contains(out, parts...))
	})
}

// QuickElection shortens the wait for a killed leader's Lease.
const QuickElection = "leaderElection: {leaseDuration: 7s, renewDeadline: 6s, retryPeriod: 250ms}\n"

// LeaderOf waits for one of the replicas to lead, and returns its index.
func LeaderOf(t *testing.T, c *Cluster, replicas ...*daemon.Process) (leader int) {
	t.Helper()
	Eventually(t, func() error {
		leader = slices.IndexFunc(replicas, func(p *daemon.Process) bool {
			return c.Scrape(t, p).Sum("keelson_leader") == 1
		})
		return Want("a leader", leader >= 0, true)
	})
	return leader
}

// HasExited reports whether a replica's process has ended.
func HasExited(p *daemon.Process) bool {
	select {
	case <-p.Exited:
		return true
	default:
		return false
	}
}
