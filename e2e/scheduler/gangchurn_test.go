package scheduler_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/scheduler/schedulertest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const (
	contestNodes = 8
	// partlyBoundLimit covers a change of leader on a busy machine, and is below the scheduler's own last resort.
	partlyBoundLimit = 55 * time.Second
	mostGangsAtOnce  = 20
)

func TestCompetingGangsAllStartAndNoneStaysPartlyBound(t *testing.T) { runContest(t, 1, 40, 1) }

// contest plays the controllers of some gangs: it replaces the members that are lost, and ends a gang that has run whole.
type contest struct {
	*testing.T
	c      *Cluster
	r      *rand.Rand
	shapes []*corev1.Pod
	live   []*contestant

	started, preempted int
	longestPartlyBound time.Duration
}

type contestant struct {
	*schedulertest.Gang
	partlyBoundSince, wholeSince time.Time
}

func runContest(t *testing.T, seed uint64, gangs, kills int) {
	// Under container scope, the first pod to leave a quiet node can get another rejected. The docs state that limit.
	c := bin.Start(t, "--replicas", "0", "--nodes", fmt.Sprint(contestNodes), "--pod-groups", "--report", "keelson", "--report-lag", "500ms",
		"--topology-scope", "pod", "--config", ConfigFile(t, QuickElection))
	schedulertest.CreatePriorityClass(t, c, "high", 100)
	replicas := []*daemon.Process{c.Daemon(t), c.Daemon(t)}
	s := &contest{T: t, c: c, r: rand.New(rand.NewPCG(seed, 1))}
	for _, containers := range [][]string{{"2"}, {"4"}, {"7"}, {"10"}, {"init 2", "6"}, {"sidecar 1", "3", "5"}, {"500m"}} {
		s.shapes = append(s.shapes, shapes.Pod("", containers...))
	}

	began := time.Now()
	lastStart := began
	var submitted, killed int
	for pace := time.Tick(250 * time.Millisecond); submitted < gangs || len(s.live) > 0; <-pace {
		for submitted < gangs && len(s.live) < mostGangsAtOnce {
			s.submit(submitted)
			submitted++
		}
		// Each kill comes just after some gangs were submitted, and others ended.
		if submitted > max(mostGangsAtOnce, (killed+1)*gangs/(kills+1)) {
			leader := LeaderOf(t, c, replicas...)
			replicas[leader].Kill()
			replicas[leader] = c.Daemon(t)
			killed++
		}
		before := s.started
		s.look()
		if s.started > before {
			lastStart = time.Now()
		}
		if time.Since(lastStart) > 90*time.Second {
			waiting := s.c.Pods(t, metav1.NamespaceDefault, client.MatchingLabels{"gang": s.live[0].Name})[0]
			t.Fatalf("%d gangs have started, and no other for 90 s. %s: %s", s.started, waiting.Name, WhyPending(&waiting))
		}
	}
	t.Logf("%d gangs started in %s, with %d leader kills and %d members preempted. None was partly bound for over %s",
		s.started, time.Since(began).Round(time.Second), killed, s.preempted, s.longestPartlyBound.Round(100*time.Millisecond))
	Must(t, Want("the leader kills", killed, kills))
}

func (s *contest) shape(name string) *corev1.Pod {
	pod := s.shapes[s.r.IntN(len(s.shapes))].DeepCopy()
	pod.Name = name
	return pod
}

// submit adds a gang, and beside it a single pod. One gang in ten needs most of the cluster.
func (s *contest) submit(serial int) {
	api := []schedulertest.GangAPI{schedulertest.Native, schedulertest.Plugins}[s.r.IntN(2)]
	name := fmt.Sprintf("gang-%03d", serial)
	gang := schedulertest.NewGang(api, metav1.NamespaceDefault, name, slices.Repeat([]string{"10"}, 2*contestNodes-3)...)
	if s.r.IntN(10) > 0 {
		gang.MinCount = 2 + s.r.IntN(7)
		gang.Members = nil
		kinds := []*corev1.Pod{s.shape(""), s.shape("")}
		for i := range gang.MinCount {
			gang.Members = append(gang.Members, kinds[s.r.IntN(2)].DeepCopy())
			gang.Members[i].Name = fmt.Sprint(name, "-", i)
		}
		if s.r.IntN(10) == 0 {
			gang.PriorityClass = "high"
		}
	}
	s.live = append(s.live, &contestant{Gang: gang.Create(s.T, s.c)})

	single := s.shape(fmt.Sprint("single-", serial))
	if s.r.IntN(5) == 0 {
		single.Spec.PriorityClassName = "high"
	}
	CreatePod(s.T, s.c, metav1.NamespaceDefault, single)
}

func (s *contest) look() {
	byGang := map[string][]corev1.Pod{}
	for _, pod := range s.c.Pods(s, metav1.NamespaceDefault) {
		if pod.Status.Phase == corev1.PodFailed {
			s.Fatalf("%s failed on %s: %s", shapes.Describe(&pod), pod.Spec.NodeName, pod.Status.Reason)
		}
		byGang[pod.Labels["gang"]] = append(byGang[pod.Labels["gang"]], pod)
	}
	for _, single := range byGang[""] {
		if single.Status.Phase == corev1.PodRunning && time.Since(single.Status.StartTime.Time) > 2*time.Second {
			Must(s, client.IgnoreNotFound(s.c.Delete(s.Context(), &single)))
		}
	}
	s.live = slices.DeleteFunc(s.live, func(gang *contestant) bool { return s.tend(gang, byGang[gang.Name]) })
}

func (s *contest) tend(gang *contestant, pods []corev1.Pod) (ended bool) {
	var bound, running int
	for _, member := range gang.Members {
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Name == member.Name })
		switch {
		case i < 0:
			s.preempted++
			Must(s, s.c.Create(s.Context(), gang.Member(member)))
		case pods[i].Spec.NodeName != "" && pods[i].DeletionTimestamp == nil:
			bound++
			if pods[i].Status.Phase == corev1.PodRunning {
				running++
			}
		}
	}
	partlyBound := durationOf(&gang.partlyBoundSince, bound > 0 && bound < gang.MinCount)
	s.longestPartlyBound = max(s.longestPartlyBound, partlyBound)
	if partlyBound > partlyBoundLimit {
		for _, pod := range pods {
			s.Log(pod.Name, pod.CreationTimestamp, pod.Spec.NodeName, WhyPending(&pod))
		}
		s.Fatalf("%s (%s) has had %d of its %d members bound for %s", gang.Name, gang.API, bound, gang.MinCount, partlyBound)
	}
	if durationOf(&gang.wholeSince, running == gang.MinCount) < time.Second {
		return false
	}
	s.started++
	Must(s, s.c.DeleteAllOf(s.Context(), &corev1.Pod{}, client.InNamespace(gang.Namespace), client.MatchingLabels{"gang": gang.Name}))
	Must(s, s.c.Delete(s.Context(), gang.Group(s.T)))
	return true
}

// durationOf is how long a condition has held at every look. It keeps the start of that in since.
func durationOf(since *time.Time, holds bool) time.Duration {
	switch {
	case !holds:
		*since = time.Time{}
		return 0
	case since.IsZero():
		*since = time.Now()
	}
	return time.Since(*since)
}
