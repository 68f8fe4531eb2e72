package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/e2e/manifest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

// createRay makes the example cluster in a namespace, and returns admission's warnings too.
func createRay(t *testing.T, c *Cluster, namespace string) (*rayv1.RayCluster, string) {
	var heard warnings
	cfg := rest.CopyConfig(c.Config)
	cfg.WarningHandler = &heard
	listening, err := manifest.NewClient(cfg)
	Must(t, err)
	Eventually(t, func() error { return listening.Create(t.Context(), Example(t, "ray.yaml", namespace)[0]) })
	return Read[rayv1.RayCluster](t, c, namespace, "demo"), strings.Join(heard, "\n")
}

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
