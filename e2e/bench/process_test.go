package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// binaries are built by "make bench", so that "make test" need not link them.
const bin Binaries = "../../bin"

const schedulerLog = "keelson-contender.log"

// usage is what a process has cost so far.
type usage struct{ residentMiB, peakMiB, cpuSeconds float64 }

func usageOf(b *testing.B, pid int) usage {
	process, err := procfs.NewProc(pid)
	Must(b, err)
	stat, err := process.Stat()
	Must(b, err)
	status, err := process.NewStatus()
	Must(b, err)
	return usage{
		residentMiB: float64(status.VmRSS) / (1 << 20),
		peakMiB:     float64(status.VmHWM) / (1 << 20),
		cpuSeconds:  stat.CPUTime(),
	}
}

// idleUsage waits until the process has next to nothing to do.
func idleUsage(b *testing.B, pid int) usage {
	before := usageOf(b, pid)
	for {
		time.Sleep(time.Second)
		after := usageOf(b, pid)
		if after.cpuSeconds-before.cpuSeconds < 0.03 {
			return after
		}
		before = after
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// installed returns a copy of a program. Linux can map a file that the linker has
// just written in larger pieces than one that was installed, which shows as 40 MiB more.
func installed(b *testing.B, program string) string {
	copied := filepath.Join(b.TempDir(), filepath.Base(program))
	Must(b, exec.CommandContext(b.Context(), "cp", program, copied).Run())
	return copied
}

// startScheduler starts a scheduler named keelson, and does not wait for it.
type startScheduler func(c *cluster) (pid int, stop func())

func keelson(c *cluster) (int, func()) {
	launch, err := daemon.Load(c.Dir)
	Must(c.b, err)
	const anyPort = "127.0.0.1:0"
	return c.spawn(launch.Command(context.Background(), installed(c.b, bin.Keelson()),
		"--metrics-bind-address", anyPort, "--health-probe-bind-address", anyPort, "--webhook-bind-address", anyPort))
}

// stock is kube-scheduler with its defaults, except that it has keelson's name and account, and no limit on requests.
func stock(args ...string) startScheduler {
	return func(c *cluster) (int, func()) {
		config := filepath.Join(c.Dir, "stock.yaml")
		Must(c.b, os.WriteFile(config, fmt.Appendf(nil, `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: -1}
profiles: [{schedulerName: keelson}]`, filepath.Join(c.Dir, daemon.Kubeconfig)), 0o600))
		program := installed(c.b, filepath.Join(string(bin), "kube-scheduler"))
		return c.spawn(daemon.Launch{Args: args}.Command(context.Background(), program, "--config", config, "--secure-port=0"))
	}
}

// binder decides nothing, and so shows how fast the API server can bind.
func binder(c *cluster) (int, func()) {
	args := []string{"--kubeconfig", filepath.Join(c.Dir, daemon.Kubeconfig), "--namespace", pendingNamespace, "--nodes", fmt.Sprint(c.nodes)}
	return c.spawn(daemon.Launch{Args: args}.Command(context.Background(), filepath.Join(string(bin), "binder")))
}

func (c *cluster) spawn(cmd *exec.Cmd) (int, func()) {
	log, err := os.Create(filepath.Join(c.Dir, schedulerLog))
	Must(c.b, err)
	defer log.Close()
	cmd.Stderr = log
	Must(c.b, cmd.Start())
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	c.b.Cleanup(stop)
	return cmd.Process.Pid, stop
}
