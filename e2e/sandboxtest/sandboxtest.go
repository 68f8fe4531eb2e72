// Package sandboxtest starts keelson-sandbox for a test, and stops it afterwards.
package sandboxtest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
)

// Cluster is a running sandbox, with an administrator's clients.
type Cluster struct {
	client.WithWatch
	Kube       kubernetes.Interface
	Config     *rest.Config
	Kubeconfig string
	// Dir is empty unless this is a sandbox.
	Dir string
	// RightsMayLapse is for tests that take RBAC permissions from a running keelson.
	RightsMayLapse bool
	// DaemonEnv is added to the environment of each replica that Daemon starts.
	DaemonEnv []string
	Binaries  Binaries

	cmd     *exec.Cmd
	exited  chan struct{}
	output  bytes.Buffer
	daemons atomic.Int32
	scraper atomic.Pointer[string]
}

// Start runs "keelson-sandbox up" with args. A test fails if keelson was denied an RBAC permission, or panicked.
func (b Binaries) Start(t testing.TB, args ...string) *Cluster {
	t.Helper()
	b.ReserveSandbox(t)
	c := &Cluster{Dir: t.TempDir(), Binaries: b, exited: make(chan struct{})}
	args = slices.Concat([]string{"up", "--dir", c.Dir, "--keelson", b.Keelson()}, args)
	c.cmd = exec.CommandContext(context.WithoutCancel(t.Context()), b.Sandbox(), args...)
	c.cmd.Stdout = &c.output
	c.cmd.Stderr = &c.output
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	Must(t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait()
		close(c.exited)
	}()
	t.Cleanup(func() {
		if err := c.Interrupt(); err != nil {
			t.Error(err)
		}
		c.checkLogs(t)
	})
	kubeconfig := filepath.Join(c.Dir, "kubeconfig")
	Eventually(t, func() error {
		select {
		case <-c.exited:
			t.Fatal("the sandbox exited")
		default:
		}
		_, err := os.Stat(kubeconfig)
		return err
	})
	return c.connect(t, kubeconfig)
}

// ExistingCluster is the variable that names the kubeconfig of a cluster to test in place of sandboxes.
const ExistingCluster = "KEELSON_E2E_KUBECONFIG"

// Connect knows a cluster only by its kubeconfig.
func (b Binaries) Connect(t testing.TB, kubeconfig string) *Cluster {
	t.Helper()
	return (&Cluster{Binaries: b}).connect(t, kubeconfig)
}

func (c *Cluster) connect(t testing.TB, kubeconfig string) *Cluster {
	t.Helper()
	restConfig, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	Must(t, err)
	restConfig.QPS = -1
	restConfig.WarningHandler = rest.NoWarnings{}
	c.Kubeconfig = kubeconfig
	c.Config = restConfig
	c.WithWatch, err = manifest.NewClient(restConfig)
	Must(t, err)
	c.Kube, err = kubernetes.NewForConfig(restConfig)
	Must(t, err)
	return c
}

// ConfigFile saves the given top-level keys as a configuration file.
func ConfigFile(t testing.TB, keys string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	Must(t, os.WriteFile(path, []byte("apiVersion: keelson.io/v1alpha1\nkind: Configuration\n"+keys), 0o600))
	return path
}

// Signal signals the sandbox.
func (c *Cluster) Signal(signal syscall.Signal) error { return c.cmd.Process.Signal(signal) }

// Interrupt is Ctrl-C. It fails unless the sandbox then ends with success.
func (c *Cluster) Interrupt() error {
	_ = c.cmd.Process.Signal(syscall.SIGINT)
	select {
	case <-c.exited:
	case <-time.After(patience):
		_ = c.cmd.Process.Kill()
		<-c.exited
	}
	if !c.cmd.ProcessState.Success() {
		tail := c.output.Bytes()[max(0, c.output.Len()-4000):]
		return fmt.Errorf("the sandbox ended with %s:\n%s", c.cmd.ProcessState, tail)
	}
	return nil
}

// Daemon starts one more keelson, and returns when it is ready.
func (c *Cluster) Daemon(t testing.TB, args ...string) *daemon.Process {
	t.Helper()
	launch, err := daemon.Load(c.Dir)
	Must(t, err)
	launch.Env = append(launch.Env, c.DaemonEnv...)
	name := fmt.Sprint("keelson-test-", c.daemons.Add(1))
	process, err := launch.Start(t.Context(), c.Binaries.Keelson(), c.Dir, name, args...)
	Must(t, err)
	t.Cleanup(process.Kill)
	return process
}

// Run runs one of keelson's commands for people, as the administrator.
func (c *Cluster) Run(t testing.TB, args ...string) (string, error) {
	t.Helper()
	return c.Exec(t, c.Binaries.Keelson(), args...)
}

// KubeconfigAs returns the path of a kubeconfig that has only the rights of a user.
func (c *Cluster) KubeconfigAs(t testing.TB, user string) string {
	t.Helper()
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	Must(t, err)
	for _, info := range config.AuthInfos {
		info.Impersonate = user
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, clientcmd.WriteToFile(*config, path))
	return path
}

// PID is that of the process with the API server.
func (c *Cluster) PID() int { return c.cmd.Process.Pid }

// Exec runs any program as the administrator.
func (c *Cluster) Exec(t testing.TB, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "HOME="+t.TempDir())
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (c *Cluster) checkLogs(t testing.TB) {
	logs, _ := filepath.Glob(filepath.Join(c.Dir, "keelson-*.log"))
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		shown := 0
		for line := range strings.Lines(string(text)) {
			refused := !c.RightsMayLapse && strings.Contains(line, `is forbidden: User \"system:serviceaccount:`)
			if refused || strings.Contains(line, "panic") || strings.Contains(line, "DATA RACE") {
				t.Errorf("%s: %s", filepath.Base(path), line)
				break
			}
			if t.Failed() && strings.Contains(line, `"level":"ERROR"`) && shown < 10 {
				t.Logf("%s: %.600s", filepath.Base(path), line)
				shown++
			}
		}
	}
}
