package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/e2e/sandbox/machine"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// BenchmarkPlugin is the NUMA plugin's own time for a burst of mixed pods, with no API server, for profiling.
func BenchmarkPlugin(b *testing.B) {
	// The scheduler looks at this many of 1,000 nodes for each pod. inFlight pods are bound and not yet running.
	const nodes, examined, inFlight = 1000, 420, 300
	for b.Loop() {
		b.StopTimer()
		tracker, infos := emptyNodes(b, nodes)
		plugin, r := numa.New(tracker, settings.Default().NUMA.ScoringStrategy, nil), rand.New(rand.NewPCG(1, 1))
		var bound []*corev1.Pod
		b.StartTimer()
		for i := range burst {
			pod, cycle := shapes.Random(r, fmt.Sprint("pod-", i), shapes.Limits{CPUs: 3, MemoryGi: 6}), framework.NewCycleState()
			if _, status := plugin.PreFilter(b.Context(), cycle, pod, nil); status.IsSkip() {
				continue
			}
			best := int64(-1)
			for j := range examined {
				if info := infos[(i*examined+j)%nodes]; plugin.Filter(b.Context(), cycle, pod, info).IsSuccess() {
					if score, _ := plugin.Score(b.Context(), cycle, pod, info); score > best {
						best, pod.Spec.NodeName = score, info.Node().Name
					}
				}
			}
			Must(b, plugin.Reserve(b.Context(), cycle, pod, pod.Spec.NodeName).AsError())
			tracker.SetPod(pod)
			if bound = append(bound, pod); len(bound) > inFlight {
				bound[0].Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.Now())}
				tracker.SetPod(bound[0])
				bound = bound[1:]
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*burst), "µs/pod")
}

func emptyNodes(b *testing.B, count int) (*numa.Tracker, []*framework.NodeInfo) {
	tracker, trackerErr := numa.NewTracker(settings.Default().NUMA, clock.RealClock{})
	m, machineErr := machine.New(machine.Standard("single-numa-node", "container"))
	Must(b, errors.Join(trackerErr, machineErr))
	data, err := json.Marshal(m.NRT(""))
	Must(b, err)
	tracker.MarkSynced()
	infos := make([]*framework.NodeInfo, count)
	for i := range infos {
		var report numa.NodeResourceTopology
		Must(b, json.Unmarshal(data, &report))
		report.Name, infos[i] = fmt.Sprint("node-", i), framework.NewNodeInfo()
		infos[i].SetNode(&corev1.Node{ObjectMeta: report.ObjectMeta})
		Must(b, tracker.SetNRT(&report))
	}
	return tracker, infos
}
