package bench

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/scheduler/schedulertest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// BenchmarkReporter runs the real process on a stand-in for a large node, on which every pod is pinned.
func BenchmarkReporter(b *testing.B) {
	b.Run("usual", func(b *testing.B) {
		measureReporter(b, 110, 250, [][]string{{"1"}, {"init 2", "1 memory=4Gi"}, {"sidecar 500m", "1 hugepages-2Mi=512Mi"}, {"1 nic=1"}})
	})
	// The node has too few CPUs and NICs for so many pods, so most have only their memory pinned.
	b.Run("large", func(b *testing.B) {
		measureReporter(b, 1100, 1100, [][]string{{"1"}, {"init 500m", "100m"}, {"sidecar 100m", "100m"}, {"100m"}})
	})
}

// measureReporter watches the reporter on a node with some pods, and then weighs the report of a fuller one.
func measureReporter(b *testing.B, running, fullest int, kinds [][]string) {
	const window, replacements = time.Minute, 6
	c := bin.Start(b, "--nodes", "0", "--replicas", "0")
	zone := machine.Zone{
		CPUs: 128, ReservedCPUs: 2, Memory: 512 << 30, ReservedMemory: 1 << 30, HugePages: 64 << 30,
		Devices: map[corev1.ResourceName]int64{shapes.NIC: 32},
	}
	spec := machine.Standard("single-numa-node", "container")
	spec.Zones = slices.Repeat([]machine.Zone{zone}, 4)
	host := schedulertest.NewHost(b, c, "large", spec)
	var pods []*corev1.Pod
	made := 0
	addPod := func() {
		pods = append(pods, host.Run("default", shapes.Pod(fmt.Sprint("pod-", made), kinds[made%len(kinds)]...)))
		made++
	}
	awaitLastPod := func() {
		Eventually(b, func() error {
			own, err := facts.Of(schedulertest.ReadReport(b, c, host.Node.Name))
			Must(b, err)
			listed := slices.ContainsFunc(own.Zones, func(z facts.Zone) bool { return len(z.Apps[pods[len(pods)-1].UID].Amounts) > 0 })
			return Want("whether the last pod is reported", listed, true)
		})
	}
	for range running {
		addPod()
	}
	reporter := host.StartReporter()
	awaitLastPod()

	before := usageOf(b, reporter.PID)
	var slowest time.Duration
	pace := time.Tick(window / replacements)
	for range replacements {
		Must(b, c.Delete(b.Context(), pods[0]))
		host.Machine.Release(pods[0].UID)
		pods = pods[1:]
		addPod()
		began := time.Now()
		awaitLastPod()
		slowest = max(slowest, time.Since(began))
		<-pace
	}
	process, err := procfs.NewProc(reporter.PID)
	Must(b, err)
	status, err := process.NewStatus()
	Must(b, err)
	fmt.Printf("\n%d pods, %d replaced in %s: %.1f MiB of its own, %.2f%% of a core, at most %s to report a pod\n",
		running, replacements, window, float64(status.RssAnon)/(1<<20),
		100*(usageOf(b, reporter.PID).cpuSeconds-before.cpuSeconds)/window.Seconds(), slowest.Round(time.Millisecond))

	for len(pods) < fullest {
		addPod()
	}
	awaitLastPod()
	stored, err := json.Marshal(schedulertest.ReadReport(b, c, host.Node.Name))
	Must(b, err)
	fmt.Printf("%d pods: the report has %.1f KB\n", fullest, float64(len(stored))/1000)
}
