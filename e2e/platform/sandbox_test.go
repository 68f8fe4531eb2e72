package platform_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestSandboxesKeepToThemselvesAndLeaveNothingBehind(t *testing.T) {
	first, second := bin.Start(t, "--nodes", "1"), bin.Start(t, "--nodes", "1")
	address := func(c *Cluster) string { return Read[corev1.Node](t, c, "", "node-0").Status.Addresses[0].Address }
	Must(t, Want("whether the node addresses differ", address(first) != address(second), true))
	Must(t, Contains(first.Config.Host, "https://127.0.0.1:"))
	for _, name := range []string{"kubeconfig", "keelson.kubeconfig"} {
		info, err := os.Stat(filepath.Join(first.Dir, name))
		Must(t, err)
		Must(t, Want("the mode of "+name, info.Mode().Perm(), 0o600))
	}

	own := &corev1.Node{}
	own.Name = "own"
	Must(t, first.Create(t.Context(), own))
	untouched, control := shapes.Pod("untouched", "1"), shapes.Pod("control", "1")
	untouched.Spec.NodeName, control.Spec.NodeName = "own", "node-0"
	CreatePod(t, first, "default", untouched)
	AwaitPhase(t, first, CreatePod(t, first, "default", control), corev1.PodRunning)
	Must(t, first.Get(t.Context(), client.ObjectKeyFromObject(untouched), untouched))
	Must(t, Want("the phase on a user's node", untouched.Status.Phase, corev1.PodPending))

	text, err := os.ReadFile(filepath.Join(first.Dir, "keelson-0.pid"))
	Must(t, err)
	var pid int
	_, err = fmt.Sscan(string(text), &pid)
	Must(t, errors.Join(err, first.Interrupt()))
	Must(t, Want("whether keelson is gone", errors.Is(syscall.Kill(pid, 0), syscall.ESRCH), true))
	left, err := filepath.Glob(filepath.Join(first.Dir, "*kubeconfig"))
	Must(t, errors.Join(err, Want("credentials left", len(left), 0)))
}
