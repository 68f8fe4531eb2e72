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
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestNoPodIsRejectedUnderChurn(t *testing.T) {
	compareUnderChurn(t, churn{nodes: 8, pods: 400, lag: 2 * time.Second, report: "nrt", kills: 1})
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

// census follows every pod of a run.
type census struct {
	mu               sync.Mutex
	waiting, running map[string]*corev1.Pod
	started          int
	rejected         []string
}

func (c *census) see(pod *corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, waited := c.waiting[pod.Name]; !waited || pod.Status.Phase == corev1.PodPending {
		return
	}
	if delete(c.waiting, pod.Name); pod.Status.Phase == corev1.PodFailed {
		c.rejected = append(c.rejected, shapes.Describe(pod)+" on "+pod.Spec.NodeName+": "+pod.Status.Reason)
		return
	}
	c.running[pod.Name] = pod
	c.started++
}

func (load churn) run(t *testing.T, scheduler string) (rejected []string) {
	c := bin.Start(t, "--replicas", "0", "--nodes", fmt.Sprint(load.nodes), "--report", load.report, "--report-lag", load.lag.String(),
		"--config", ConfigFile(t, QuickElection))
	replicas := []*daemon.Process{c.Daemon(t), c.Daemon(t)}
	all := &census{waiting: map[string]*corev1.Pod{}, running: map[string]*corev1.Pod{}}
	informer := kubeinformers.NewSharedInformerFactory(c.Kube, 0).Core().V1().Pods().Informer()
	_, err := informer.AddEventHandler(informers.Handler(all.see, func(*corev1.Pod) {}))
	Must(t, err)
	go informer.RunWithContext(t.Context())

	pods := schedulertest.Placeable(t, load.pods)
	r, began, submitted, killed := rand.New(rand.NewPCG(1, 2)), time.Now(), 0, 0
	for pace := time.Tick(500 * time.Millisecond); ; <-pace {
		all.mu.Lock()
		var arriving, ending []*corev1.Pod
		if len(all.waiting) < load.nodes {
			for range min(load.pods-submitted, 2*load.nodes) {
				pod := pods[submitted]
				pod.UID, pod.Spec.SchedulerName = "", scheduler
				arriving, all.waiting[pod.Name] = append(arriving, pod), pod
				submitted++
			}
		}
		for _, name := range slices.Sorted(maps.Keys(all.running)) {
			if len(arriving) == 0 && r.IntN(8) == 0 {
				ending = append(ending, all.running[name])
				delete(all.running, name)
			}
		}
		waiting, started, rejected := len(all.waiting), all.started, all.rejected
		all.mu.Unlock()
		if waiting == 0 && submitted == load.pods {
			t.Logf("%d pods started and %d were rejected in %s, with %d leader kills", started, len(rejected), time.Since(began).Round(time.Second), killed)
			return rejected
		}
		if time.Since(began) > 2*time.Minute+time.Duration(load.pods)*200*time.Millisecond {
			t.Fatalf("%d pods still wait, and %d have started", waiting, started)
		}
		load.send(t, c, arriving, ending)
		if len(arriving) > 0 && submitted > (killed+1)*load.pods/(load.kills+1) {
			leader := LeaderOf(t, c, replicas...)
			replicas[leader].Kill()
			replicas[leader] = c.Daemon(t)
			killed++
		}
	}
}

// send has most pods deleted, and some finish without warning.
func (churn) send(t *testing.T, c *Cluster, arriving, ending []*corev1.Pod) {
	workqueue.ParallelizeUntil(t.Context(), 8, len(arriving)+len(ending), func(i int) {
		var err error
		switch j := i - len(arriving); {
		case j < 0:
			err = c.Create(t.Context(), arriving[i])
		case j%4 == 0:
			err = c.TryMerge(t.Context(), ending[j].DeepCopy(), `{"metadata":{"annotations":{%q:%q}}}`, knobs.PodState, knobs.Succeeded)
		default:
			err = c.Delete(t.Context(), ending[j])
		}
		if err != nil {
			t.Error(err)
		}
	})
}
