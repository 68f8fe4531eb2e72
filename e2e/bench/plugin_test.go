package bench

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// BenchmarkPlugin is the NUMA plugin's own time for a burst of mixed pods, with no API server, for profiling.
func BenchmarkPlugin(b *testing.B) {
	const (
		nodes = 1000
		// examined is how many of that many nodes kube-scheduler looks at for each pod.
		examined = 420
		// inFlight is how many pods are bound and not yet running.
		inFlight = 300
	)
	for b.Loop() {
		b.StopTimer()
		tracker, infos := emptyNodes(b, nodes)
		plugin := numa.New(tracker, settings.Default().NUMA.ScoringStrategy, nil)
		r := rand.New(rand.NewPCG(1, 1))
		var bound []*corev1.Pod
		b.StartTimer()
		for i := range burst {
			pod := shapes.Random(r, fmt.Sprint("pod-", i), shapes.Limits{CPUs: 3, MemoryGi: 6})
			cycle := framework.NewCycleState()
			_, status := plugin.PreFilter(b.Context(), cycle, pod, nil)
			if status.IsSkip() {
				continue
			}
			best := int64(-1)
			for j := range examined {
				info := infos[(i*examined+j)%nodes]
				if !plugin.Filter(b.Context(), cycle, pod, info).IsSuccess() {
					continue
				}
				if score, _ := plugin.Score(b.Context(), cycle, pod, info); score > best {
					best = score
					pod.Spec.NodeName = info.Node().Name
				}
			}
			Must(b, plugin.Reserve(b.Context(), cycle, pod, pod.Spec.NodeName).AsError())
			tracker.SetPod(pod)
			bound = append(bound, pod)
			if len(bound) > inFlight {
				bound[0].Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.Now())}
				tracker.SetPod(bound[0])
				bound = bound[1:]
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*burst), "µs/pod")
}

func emptyNodes(b *testing.B, count int) (*numa.Tracker, []*framework.NodeInfo) {
	m, err := machine.New(machine.Standard("single-numa-node", "container"))
	Must(b, err)
	data, err := json.Marshal(m.NRT(""))
	Must(b, err)
	tracker, err := numa.NewTracker(settings.Default().NUMA, clock.RealClock{})
	Must(b, err)
	tracker.MarkSynced()
	infos := make([]*framework.NodeInfo, count)
	for i := range infos {
		var report numa.NodeResourceTopology
		Must(b, json.Unmarshal(data, &report))
		report.Name = fmt.Sprint("node-", i)
		Must(b, tracker.SetNRT(&report))
		infos[i] = framework.NewNodeInfo()
		infos[i].SetNode(&corev1.Node{ObjectMeta: report.ObjectMeta})
	}
	return tracker, infos
}
