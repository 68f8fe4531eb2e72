package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func BenchmarkCommands(b *testing.B) {
	b.Run("usual", func(b *testing.B) { timeCommands(b, 1000) })
	b.Run("large", func(b *testing.B) { timeCommands(b, 5000) })
}

func timeCommands(b *testing.B, nodes int) {
	c := newCluster(b, nodes)
	c.createNodeObjects()
	Must(b, c.store(c.fromTemplate(shapes.Pod("waits", "15"), pendingNamespace, "nobody")))
	idleUsage(b, c.PID())

	program := installed(b, bin.Keelson())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "\n%d nodes, %d pods\tseconds\tCPU seconds\tpeak MiB\n", c.nodes, c.nodes*podsPerNode)
	for _, command := range []string{
		"status", "preflight", "topology", "nodes list",
		"explain waits --namespace " + pendingNamespace,
		"capacity --cpu 4 --memory 8Gi",
		"capacity --cpu 15 --memory 8Gi --selector kubernetes.io/hostname!=node-0",
		"nodes plan-drain node-1",
		"nodes plan-drain --selector 20",
		"nodes plan-drain --selector 100",
		"nodes describe node-1", "nodes get node-1", "topology node-1",
	} {
		args := strings.Fields(command)
		// A number at the end stands for a pool of so many nodes.
		if size, err := strconv.Atoi(args[len(args)-1]); err == nil {
			args[len(args)-1] = pool(size)
		}
		var seconds, cpu, peak []float64
		for range *runs {
			cmd := exec.CommandContext(b.Context(), program, append(args, "--kubeconfig", c.Kubeconfig)...)
			began := time.Now()
			var out bytes.Buffer
			cmd.Stderr = &out
			peakMiB, err := runForPeak(cmd)
			// These two fail for what they find: no replica runs.
			if err != nil && command != "status" && command != "preflight" {
				b.Fatalf("%s: %v\n%s", command, err, &out)
			}
			seconds = append(seconds, time.Since(began).Seconds())
			cpu = append(cpu, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
			peak = append(peak, peakMiB)
		}
		_, _ = fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%.0f\n", command, median(seconds), median(cpu), median(peak))
	}
	Must(b, table.Flush())
}

// runForPeak watches the command's own peak memory. That in its rusage includes the peak of the process that started it.
func runForPeak(cmd *exec.Cmd) (peakMiB float64, _ error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	process, err := procfs.NewProc(cmd.Process.Pid)
	if err != nil {
		return 0, err
	}
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	for ticks := time.Tick(5 * time.Millisecond); ; {
		select {
		case err := <-exited:
			return peakMiB, err
		case <-ticks:
			status, _ := process.NewStatus() // it is zero once the command has exited
			peakMiB = max(peakMiB, float64(status.VmHWM)/(1<<20))
		}
	}
}

// pool selects the first nodes.
func pool(size int) string {
	names := make([]string, size)
	for i := range names {
		names[i] = fmt.Sprint("node-", i)
	}
	return "kubernetes.io/hostname in (" + strings.Join(names, ",") + ")"
}
