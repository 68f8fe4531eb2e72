package scheduler_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	kubeinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/util/workqueue"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/scheduler/schedulertest"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestNoPodIsRejectedUnderChurn(t *testing.T) {
	compareUnderChurn(t, churn{nodes: 8, pods: 400, lag: 2 * time.Second, report: "nfd", kills: 1})
}

// churn submits mixed shapes in bursts, and ends running pods whenever others wait.
type churn struct {
	nodes, pods, kills int
	lag                time.Duration
	report             string
}

func compareUnderChurn(t *testing.T, load churn) {
	t.Run("keelson", func(t *testing.T) {
		Must(t, Want("rejected pods", fmt.Sprint(load.run(t, "keelson")), "[]"))
	})
	t.Run("the default scheduler, to show that the test can fail", func(t *testing.T) {
		load.kills = 0
		Must(t, Want("whether any pod was rejected", len(load.run(t, corev1.DefaultSchedulerName)) > 0, true))
	})
}

// podTracker follows every pod of a run.
type podTracker struct {
	mu               sync.Mutex
	waiting, running map[string]*corev1.Pod
	started          int
	rejected         []string
	// lastDeparture is by node.
	lastDeparture map[string]time.Time
}

func trackPods(t *testing.T, c *Cluster) *podTracker {
	p := &podTracker{waiting: map[string]*corev1.Pod{}, running: map[string]*corev1.Pod{}, lastDeparture: map[string]time.Time{}}
	informer := kubeinformers.NewSharedInformerFactory(c.Kube, 0).Core().V1().Pods().Informer()
	_, err := informer.AddEventHandler(informers.Handler(p.observe, func(*corev1.Pod) {}))
	Must(t, err)
	go informer.RunWithContext(t.Context())
	return p
}

func (p *podTracker) observe(pod *corev1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting[pod.Name] == nil || pod.Status.Phase == corev1.PodPending {
		return
	}
	delete(p.waiting, pod.Name)
	if pod.Status.Phase == corev1.PodFailed {
		p.rejected = append(p.rejected, shapes.Describe(pod)+" on "+pod.Spec.NodeName+": "+pod.Status.Reason)
		return
	}
	p.running[pod.Name] = pod
	p.started++
}

// expect notes pods that are about to be created.
func (p *podTracker) expect(pods []*corev1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pod := range pods {
		p.waiting[pod.Name] = pod
	}
}

// These two keep the test clear of a limit that the docs state: the first pod to leave a quiet node can get another
// rejected, if it is gone before the scheduler has heard that it is leaving. So that pod takes time to stop, as a real one does.
const (
	quietAfter    = 10 * time.Second
	firstStopTime = 5 * time.Second
)

// pickToEnd chooses one running pod in eight, and stops following those. The pods in first are the first to leave a quiet node.
func (p *podTracker) pickToEnd(r *rand.Rand) (first, others []*corev1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, name := range slices.Sorted(maps.Keys(p.running)) {
		pod := p.running[name]
		last := p.lastDeparture[pod.Spec.NodeName]
		if r.IntN(8) > 0 || last.After(now) {
			continue
		}
		delete(p.running, name)
		// A pod that no kubelet aligns frees nothing, and does not make the scheduler cautious.
		switch {
		case kubelet.DemandOf(pod) == nil:
			others = append(others, pod)
		case now.Sub(last) > quietAfter:
			first = append(first, pod)
			p.lastDeparture[pod.Spec.NodeName] = now.Add(firstStopTime)
		default:
			others = append(others, pod)
			p.lastDeparture[pod.Spec.NodeName] = now
		}
	}
	return first, others
}

func (p *podTracker) progress() (waiting, started int, rejected []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.waiting), p.started, slices.Clone(p.rejected)
}

func (load churn) run(t *testing.T, scheduler string) []string {
	c := bin.Start(t, "--replicas", "0", "--nodes", fmt.Sprint(load.nodes), "--report", load.report, "--report-lag", load.lag.String(),
		"--config", ConfigFile(t, QuickElection))
	replicas := []*daemon.Process{c.Daemon(t), c.Daemon(t)}
	tracker := trackPods(t, c)
	pods := schedulertest.Placeable(t, load.pods)
	for _, pod := range pods {
		pod.UID = ""
		pod.Spec.SchedulerName = scheduler
	}

	r := rand.New(rand.NewPCG(1, 2))
	began := time.Now()
	var submitted, killed int
	for pace := time.Tick(500 * time.Millisecond); ; <-pace {
		waiting, started, rejected := tracker.progress()
		if waiting == 0 && submitted == load.pods {
			t.Logf("%d pods started and %d were rejected in %s, with %d leader kills",
				started, len(rejected), time.Since(began).Round(time.Second), killed)
			return rejected
		}
		if time.Since(began) > 2*time.Minute+time.Duration(load.pods)*200*time.Millisecond {
			t.Fatalf("%d pods still wait, and %d have started", waiting, started)
		}
		if waiting >= load.nodes || submitted == load.pods {
			first, others := tracker.pickToEnd(r)
			for _, pod := range first {
				c.Annotate(t, pod.DeepCopy(), knobs.StopTime, firstStopTime.String())
				Must(t, c.Delete(t.Context(), pod))
			}
			endPods(t, c, others)
			continue
		}

		burst := pods[submitted:min(load.pods, submitted+2*load.nodes)]
		submitted += len(burst)
		tracker.expect(burst)
		inParallel(t, len(burst), func(i int) error { return c.Create(t.Context(), burst[i]) })
		// The kills are spread evenly over the run, and each comes just after a burst.
		if submitted > (killed+1)*load.pods/(load.kills+1) {
			leader := LeaderOf(t, c, replicas...)
			replicas[leader].Kill()
			replicas[leader] = c.Daemon(t)
			killed++
		}
	}
}

// endPods deletes most of the pods, and has one in four finish without warning.
func endPods(t *testing.T, c *Cluster, pods []*corev1.Pod) {
	inParallel(t, len(pods), func(i int) error {
		if i%4 == 0 {
			return c.TryMerge(t.Context(), pods[i].DeepCopy(), `{"metadata":{"annotations":{%q:%q}}}`, knobs.PodState, knobs.Succeeded)
		}
		return c.Delete(t.Context(), pods[i])
	})
}

func inParallel(t *testing.T, count int, request func(i int) error) {
	workqueue.ParallelizeUntil(t.Context(), 8, count, func(i int) {
		if err := request(i); err != nil {
			t.Error(err)
		}
	})
}
