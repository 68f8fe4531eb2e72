package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"text/tabwriter"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

var runs = flag.Int("runs", 3, "runs of each scheduler")

const (
	// restTime is how long after the first bind memory is read.
	restTime = 10 * time.Second
	// startDelay is how long the stand-in for kubelets takes to run a bound pod.
	startDelay = time.Second
)

func BenchmarkScheduling(b *testing.B) {
	b.Run("1.37", func(b *testing.B) { compare(b, 1000, stock()) })
	b.Run("1.34", func(b *testing.B) {
		args := []string{"--kubernetes-version", "1.34", "--stream-lists=false"}
		if binary := os.Getenv("KUBE_APISERVER_134"); binary != "" {
			args = append(args, "--kube-apiserver", binary)
		}
		compare(b, 1000, stock("--emulated-version=1.34"), args...)
	})
	b.Run("small", func(b *testing.B) { compare(b, 500, stock()) })
	b.Run("large", func(b *testing.B) { compare(b, 5000, stock()) })
}

// figure is one row of the result.
type figure struct {
	name  string
	value float64
}

func (f figure) String() string { return fmt.Sprintf("%s: %.4g;", f.name, f.value) }

func compare(b *testing.B, nodes int, other startScheduler, args ...string) {
	c := newCluster(b, nodes, args...)
	c.createNodeObjects()
	var all [3][][]figure
	for range *runs {
		for i, start := range []startScheduler{keelson, other, binder} {
			figures := c.measure(start)
			fmt.Printf("%s %v\n", time.Now().Format(time.TimeOnly), figures)
			all[i] = append(all[i], figures)
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "\n%s: %d nodes, %d pods\tkeelson\tstock\tratio\tceiling\teach run\n", b.Name(), nodes, nodes*podsPerNode)
	for row, f := range all[0][0] {
		var values [3][]float64
		for i := range all {
			for _, run := range all[i] {
				values[i] = append(values[i], run[row].value)
			}
		}
		ours := median(values[0])
		theirs := median(values[1])
		_, _ = fmt.Fprintf(table, "%s\t%.4g\t%.4g\t%.2f\t%.4g\t%.4g\n", f.name, ours, theirs, ours/theirs, median(values[2]), values)
	}
	Must(b, table.Flush())
}

func (c *cluster) measure(start startScheduler) []figure {
	var pid int
	var stop func()
	var began time.Time
	first := c.schedule([]*corev1.Pod{shapes.Pod("first", "1")}, func() {
		pid, stop = start(c)
		began = time.Now()
	})
	time.Sleep(time.Until(first.Add(restTime)))
	figures := []figure{
		{name: "start to first bind, s", value: first.Sub(began).Seconds()},
		{name: "resident at rest, MiB", value: usageOf(c.b, pid).residentMiB},
	}
	for _, l := range loads() {
		figures = append(figures, c.measureBurst(l, pid)...)
	}
	figures = append(figures, figure{name: "peak, MiB", value: usageOf(c.b, pid).peakMiB})
	figures = append(figures, c.placements()...)
	stop()
	c.cleanUp()
	return figures
}

func (c *cluster) measureBurst(l load, pid int) []figure {
	// The smallest fleet has room for all bursts only if they are cut to size.
	pods := l.pods(min(burst, 2*c.nodes))
	var began time.Time
	before := usageOf(c.b, pid)
	last := c.schedule(pods, func() { began = time.Now() })
	// Events and reports trail the binds. They count against this burst, and must not slow the next.
	after := idleUsage(c.b, pid)
	return []figure{
		{name: l.name + " pods/s", value: float64(len(pods)) / last.Sub(began).Seconds()},
		{name: l.name + " CPU, ms a pod", value: 1000 * (after.cpuSeconds - before.cpuSeconds) / float64(len(pods))},
	}
}

// schedule calls begin, submits the shapes, has each run once it is bound, and returns when the last was bound.
func (c *cluster) schedule(all []*corev1.Pod, begin func()) (last time.Time) {
	for i, shape := range all {
		all[i] = c.fromTemplate(shape, pendingNamespace, "keelson")
	}
	ctx, cancel := context.WithTimeout(c.b.Context(), 2*time.Minute)
	defer cancel()
	changes := c.etcd.Watch(ctx, "/registry/pods/"+pendingNamespace+"/", clientv3.WithPrefix(), clientv3.WithCreatedNotify())
	<-changes
	begin()
	Must(c.b, c.store(all...))
	var starting errgroup.Group
	for bound := sets.New[string](); len(bound) < len(all); last = time.Now() {
		change, open := <-changes
		if !open {
			log, _ := os.ReadFile(filepath.Join(c.Dir, schedulerLog))
			waiting := c.Pods(c.b, pendingNamespace, client.MatchingFields{"spec.nodeName": ""})
			c.b.Fatalf("%d of %d pods were seen bound, and %d have no node; the end of the log:\n%s", len(bound), len(all), len(waiting), log[max(0, len(log)-1000):])
		}
		for _, event := range change.Events {
			pod := &corev1.Pod{}
			if event.IsModify() && runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), event.Kv.Value, pod) == nil &&
				pod.Spec.NodeName != "" && pod.Status.StartTime == nil {
				bound.Insert(pod.Name)
				starting.Go(func() error {
					time.Sleep(startDelay)
					return c.run(pod)
				})
			}
		}
	}
	Must(c.b, starting.Wait())
	return last
}
