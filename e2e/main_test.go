// Package e2e tests keelson from outside: the real binary, under its shipped RBAC,
// against the sandbox's real API server.
package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

var bin Binaries

func TestMain(m *testing.M) {
	var err error
	if bin, err = Build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// quickElection shortens the wait for a killed leader's Lease.
const quickElection = "leaderElection: {leaseDuration: 7s, renewDeadline: 6s, retryPeriod: 250ms}\n"

func leaderOf(t *testing.T, c *Cluster, replicas ...*daemon.Process) (leader int) {
	t.Helper()
	Eventually(t, func() error {
		leader = slices.IndexFunc(replicas, func(p *daemon.Process) bool { return c.Scrape(t, p).Sum("keelson_leader") == 1 })
		return Want("a leader", leader >= 0, true)
	})
	return leader
}

func contains(text string, parts ...string) (err error) {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			err = errors.Join(err, fmt.Errorf("%q is missing from:\n%s", part, text))
		}
	}
	return err
}

// refused is nil if err is an error that says all of parts.
func refused(err error, parts ...string) error {
	if err == nil {
		return fmt.Errorf("the request went through, want a refusal that says %q", parts)
	}
	return contains(err.Error(), parts...)
}

func create(t *testing.T, c *Cluster, namespace string, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	pod.Namespace, pod.UID = namespace, ""
	Must(t, c.Create(t.Context(), pod))
	return pod
}

func awaitPhase(t *testing.T, c *Cluster, pod *corev1.Pod, phase corev1.PodPhase) {
	t.Helper()
	Eventually(t, func() error {
		*pod = *Read[corev1.Pod](t, c, pod.Namespace, pod.Name)
		return Want(fmt.Sprintf("the phase of %s (%s %s)", pod.Name, pod.Status.Reason, whyPending(pod)), pod.Status.Phase, phase)
	})
}

func whyPending(pod *corev1.Pod) string {
	if _, condition := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled); condition != nil {
		return condition.Message
	}
	return ""
}

func awaitRefusal(t *testing.T, c *Cluster, pod *corev1.Pod, parts ...string) {
	t.Helper()
	Eventually(t, func() error { return contains(whyPending(Read[corev1.Pod](t, c, pod.Namespace, pod.Name)), parts...) })
}

func on(node string, pod *corev1.Pod) *corev1.Pod {
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	return pod
}

func gone(t *testing.T, c *Cluster, obj client.Object) func() error {
	return func() error {
		now := obj.DeepCopyObject().(client.Object)
		err := c.Get(t.Context(), client.ObjectKeyFromObject(obj), now)
		return Want("whether "+obj.GetName()+" is gone", apierrors.IsNotFound(err) || err == nil && now.GetUID() != obj.GetUID(), true)
	}
}

func budgetFor(namespace, name, app string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
	}
}
