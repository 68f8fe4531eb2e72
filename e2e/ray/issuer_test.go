package ray_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// runIssuer runs a pod's first init container, and returns the directory that it wrote to. ca may be nil.
func runIssuer(t *testing.T, pod *corev1.Pod, ips string, ca *corev1.Secret) string {
	in, out, issuer := t.TempDir(), t.TempDir(), pod.Spec.InitContainers[0]
	for key, content := range ptr.Deref(ca, corev1.Secret{}).Data {
		Must(t, os.WriteFile(filepath.Join(in, key), content, 0o600))
	}
	cmd := exec.CommandContext(t.Context(), bin.Keelson(), append(issuer.Args, "--ca-dir", in, "--out-dir", out, "--wait", "1s")...)
	cmd.Env = []string{issuer.Env[0].Name + "=" + ips, issuer.Env[1].Name + "=" + pod.Labels[utils.RayNodeTypeLabelKey]}
	Must(t, cmd.Run())
	return out
}
