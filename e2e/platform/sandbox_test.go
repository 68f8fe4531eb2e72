package platform_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestSandboxesKeepToThemselvesAndLeaveNothingBehind(t *testing.T) {
	c := bin.Start(t, "--nodes", "1")

	t.Run("two sandboxes use different addresses", func(t *testing.T) {
		other := bin.Start(t, "--nodes", "1")
		address := func(c *Cluster) string { return Read[corev1.Node](t, c, "", "node-0").Status.Addresses[0].Address }
		Must(t, Want("whether the node addresses differ", address(c) != address(other), true))
	})
	t.Run("the API server is on loopback", func(t *testing.T) {
		Must(t, Contains(c.Config.Host, "https://127.0.0.1:"))
	})
	t.Run("only the owner can read the kubeconfigs", func(t *testing.T) {
		for _, name := range []string{"kubeconfig", "keelson.kubeconfig"} {
			info, err := os.Stat(filepath.Join(c.Dir, name))
			Must(t, err)
			Must(t, Want("the mode of "+name, info.Mode().Perm(), 0o600))
		}
	})
	t.Run("a Node that a user creates gets no kubelet", func(t *testing.T) {
		Must(t, c.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "own"}}))
		createOn := func(node string) *corev1.Pod {
			pod := shapes.Pod("on-"+node, "1")
			pod.Spec.NodeName = node
			return CreatePod(t, c, "default", pod)
		}
		untouched := createOn("own")
		// Once a later pod runs, the kubelets have seen the first.
		AwaitPhase(t, c, createOn("node-0"), corev1.PodRunning)
		Must(t, c.Get(t.Context(), client.ObjectKeyFromObject(untouched), untouched))
		Must(t, Want("the phase on a user's node", untouched.Status.Phase, corev1.PodPending))
	})
	t.Run("Ctrl-C stops keelson and removes the credentials", func(t *testing.T) {
		pid, err := strconv.Atoi(ReadFile(t, filepath.Join(c.Dir, "keelson-0.pid")))
		Must(t, err)
		Must(t, c.Interrupt())
		Must(t, Want("whether keelson is gone", errors.Is(syscall.Kill(pid, 0), syscall.ESRCH), true))
		left, err := filepath.Glob(filepath.Join(c.Dir, "*kubeconfig"))
		Must(t, err)
		Must(t, Want("credentials left", len(left), 0))
	})
}
