package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const (
	waitingPods, waitingShapes = 5000, 500
	// releaseTime lets keelson give back the memory of a burst. The scheduler is then watched for idleWindow.
	releaseTime = 35 * time.Second
	idleWindow  = 10 * time.Second
)

// beyondZones fits the totals of most nodes, and no zone: each has at most 15 CPUs.
func beyondZones(name string, shape int) *corev1.Pod {
	return shapes.Pod(name, fmt.Sprintf("16 memory=%dMi", 1024+shape))
}

// beyondTotals finds the cluster full. It would fit the largest nodes if they were empty, so preemption is tried there.
func beyondTotals(name string, shape int) *corev1.Pod {
	return shapes.Burstable(shapes.Pod(name, fmt.Sprintf("60 memory=%dMi", 1024+shape)))
}

// BenchmarkWaiting measures what pods cost that fit no node.
func BenchmarkWaiting(b *testing.B) {
	c := newCluster(b, 1000)
	c.createNodeObjects()
	watch := func(name string, start startScheduler, measure func(pid int) []figure) {
		b.Run(name, func(*testing.B) {
			var pid int
			var stop func()
			c.schedule([]*corev1.Pod{shapes.Pod("first", "1")}, func() { pid, stop = start(c) })
			fmt.Printf("\n%s:\n", name)
			for _, f := range measure(pid) {
				fmt.Printf("  %s: %.4g\n", f.name, f.value)
			}
			stop()
			c.cleanUp()
		})
	}
	watch("no zone has room", keelson, func(pid int) []figure { return c.measureWaiting(pid, beyondZones) })
	watch("no node has room", keelson, func(pid int) []figure { return c.measureWaiting(pid, beyondTotals) })
	watch("stock finds no room", stock(), func(pid int) []figure { return c.measureWaiting(pid, beyondTotals) })
	watch("25 gangs of 4", keelson, func(pid int) []figure {
		c.addWaitingGangs(25, 4)
		return []figure{c.idleCPU(pid)}
	})
}

// measureWaiting submits pods that do not fit, and behind them one that does.
func (c *cluster) measureWaiting(pid int, shape func(name string, shape int) *corev1.Pod) []figure {
	var pods []*corev1.Pod
	for i := range waitingPods {
		pods = append(pods, c.fromTemplate(shape(fmt.Sprint("waits-", i), i%waitingShapes), pendingNamespace, "keelson"))
	}
	time.Sleep(restTime)
	before := idleUsage(c.b, pid)
	var submitted time.Time
	Must(c.b, c.store(pods...))
	bound := c.schedule([]*corev1.Pod{shapes.Pod("fits", "1")}, func() { submitted = time.Now() })
	after := idleUsage(c.b, pid)
	return []figure{
		{name: "seconds until the pod behind them is bound", value: bound.Sub(submitted).Seconds()},
		{name: "CPU, ms for each of them", value: 1000 * (after.cpuSeconds - before.cpuSeconds) / waitingPods},
		c.idleCPU(pid),
		{name: "MiB more than before", value: usageOf(c.b, pid).residentMiB - before.residentMiB},
	}
}

func (c *cluster) idleCPU(pid int) figure {
	idleUsage(c.b, pid)
	time.Sleep(releaseTime)
	before := usageOf(c.b, pid)
	time.Sleep(idleWindow)
	spent := usageOf(c.b, pid).cpuSeconds - before.cpuSeconds
	return figure{name: "% of a core while they wait", value: 100 * spent / idleWindow.Seconds()}
}

func (c *cluster) addWaitingGangs(gangs, size int) {
	for i := range gangs {
		for _, pod := range c.newGang(fmt.Sprint("gang-", i), size, func(name string) *corev1.Pod { return beyondZones(name, 0) }) {
			Must(c.b, c.store(c.fromTemplate(pod, pendingNamespace, "keelson")))
		}
	}
}
