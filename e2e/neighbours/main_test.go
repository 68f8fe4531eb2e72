//go:build neighbours

// Package neighbours_test runs other projects' real programs beside keelson. Each one's path comes from the environment.
package neighbours_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/keelson-io/keelson/e2e/manifest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

var bin Binaries

func TestMain(m *testing.M) {
	bin = Build()
	m.Run()
}

// fromEnvironment skips the test if the variable is not set.
func fromEnvironment(t *testing.T, name string) string {
	t.Helper()
	RequireNoWayOut(t)
	value := os.Getenv(name)
	if value == "" {
		t.Skipf("$%s is not set", name)
	}
	return value
}

func installCRDs(t *testing.T, c *Cluster, dir string) {
	t.Helper()
	crds, err := manifest.Read(os.DirFS(dir), "*.yaml")
	Must(t, err)
	for _, crd := range crds {
		Must(t, manifest.InstallCRD(t.Context(), c, crd))
	}
}

// run runs a program as the cluster's administrator until the test ends, and shows the end of its output if the test fails.
func run(t *testing.T, c *Cluster, env []string, program string, args ...string) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	Must(t, err)
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append([]string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + t.TempDir()}, env...)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait()
		_ = log.Close()
		if text := ReadFile(t, log.Name()); t.Failed() {
			t.Logf("%s said:\n%s", filepath.Base(program), text[max(0, len(text)-6000):])
		}
	})
}

func writeFile(t *testing.T, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.WriteFile(path, data, 0o600))
	return path
}
