package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestNoFaultBreaksAPromise(t *testing.T) {
	t.Parallel()
	injectFaults(t, 1, 8)
}

const (
	chaosNodes  = 5
	chaosLease  = 5 * time.Second
	chaosConfig = `leaderElection: {leaseDuration: 5s, renewDeadline: 4s, retryPeriod: 250ms}
modules: {lifecycle: {coolDown: 1s, evictionsPerSecond: 5, agents: [{name: agent, namespace: default, selector: app=node-agent,
  handler: node, taintAfter: 500ms, evictAfter: 1s, evictSelector: app=victim, recoverAfter: 300ms}]}}
`
)

// storm runs two replicas under load, and does them harm.
type storm struct {
	*testing.T
	c     *Cluster
	r     *rand.Rand
	watch *witness
	// replicas each reach the API server through a link of their own.
	replicas [2]*daemon.Process
	links    [2]*link
}

func injectFaults(t *testing.T, seed uint64, count int) {
	c := bin.Start(t, "--replicas", "0", "--nodes", fmt.Sprint(chaosNodes), "--config", ConfigFile(t, chaosConfig))
	s := &storm{T: t, c: c, r: rand.New(rand.NewPCG(seed, 0)), watch: newWitness(t, c)}
	for i := range s.links {
		s.links[i] = newLink(t, c, s.watch, seed)
	}
	s.revive()
	load := newLoad(t, c, s.watch, seed)
	before := s.footprint()

	ctx, stop := context.WithCancel(t.Context())
	var loading sync.WaitGroup
	defer loading.Wait()
	defer stop()
	load.start(ctx, &loading)
	faults := map[string]func(){
		"kill": s.killLeader, "freeze": s.freezeLeader, "restart": s.restartAPIServer,
		"cut": s.cutWatches, "delay": s.delayWatches, "fail": s.failWrites, "crd": s.removeCRD, "shut out": s.shutOutLeader,
	}
	var order []string
	for len(order) < count {
		round := slices.Sorted(maps.Keys(faults))
		s.r.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		order = append(order, round...)
	}
	done := order[:count]
	for _, name := range done {
		s.awaitProgress()
		faults[name]()
	}
	// A leak shows only in a process that has lived through faults.
	for lived := false; !lived; {
		leader := s.replicas[s.leader()]
		for _, name := range []string{"fail", "delay", "crd", "cut"} {
			faults[name]()
			done = append(done, name)
			s.awaitProgress()
		}
		lived = !HasExited(leader)
	}
	stop()
	loading.Wait()

	load.converge()
	Must(t, s.watch.verdict())
	Eventually(t, func() error { return s.footprint().within(before) })
	t.Logf("%d faults %q; %s", len(done), done, s.watch)
}

// revive restarts the replicas that have exited, as their kubelets would. Only a lost Lease may have ended one.
func (s *storm) revive() {
	for i, p := range s.replicas {
		if p != nil && HasExited(p) {
			Must(s.T, Contains(ReadFile(s.T, p.Log), "leader election lost"))
		}
		if p == nil || HasExited(p) {
			s.replicas[i] = s.c.Daemon(s.T, "--kubeconfig", s.links[i].Kubeconfig)
		}
	}
}

// awaitProgress waits for keelson to work again, so that each fault hits something.
func (s *storm) awaitProgress() {
	before := s.watch.count("pods started")
	Eventually(s.T, func() error {
		s.revive()
		return Want("whether more pods have started", s.watch.count("pods started") >= before+5, true)
	})
}

// leader waits for a living replica to renew the Lease.
func (s *storm) leader() (leader int) {
	since := time.Now()
	Eventually(s.T, func() error {
		s.revive()
		leader = slices.Index(s.links[:], s.watch.holderSince(since))
		return Want("whether there is a leader", leader >= 0, true)
	})
	return leader
}

// lasting is how long a fault goes on.
func (s *storm) lasting() { <-time.After(time.Second + time.Duration(s.r.IntN(3000))*time.Millisecond) }

func (s *storm) killLeader() {
	leader := s.leader()
	s.replicas[leader].Kill()
	s.replicas[leader] = nil
}

func (s *storm) freezeLeader() {
	frozen := s.leader()
	if s.replicas[frozen].Signal(syscall.SIGSTOP) != nil {
		return
	}
	process := s.replicas[frozen]
	Eventually(s.T, func() error { return Want("whether the other leads", s.leader() != frozen, true) })
	Must(s.T, process.Signal(syscall.SIGCONT))
	Eventually(s.T, func() error { return Want("whether the deposed leader has exited", HasExited(process), true) })
}

// shutOutLeader lets the leader write all but its Lease.
func (s *storm) shutOutLeader() {
	leader := s.leader()
	s.links[leader].shutOut.Store(true)
	defer s.links[leader].shutOut.Store(false)
	process := s.replicas[leader]
	Eventually(s.T, func() error { return Want("whether the leader has exited", HasExited(process), true) })
}

func (s *storm) restartAPIServer() {
	stream, err := s.c.Watch(s.Context(), &corev1.NamespaceList{})
	Must(s.T, errors.Join(err, s.c.Signal(syscall.SIGUSR1)))
	for range stream.ResultChan() {
		// It ends with the server.
	}
	Eventually(s.T, func() error {
		return s.c.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(s.Context()).Error()
	})
}

func (s *storm) cutWatches() {
	for _, l := range s.links {
		l.cut(s.r.IntN(2) == 0)
	}
}

// delayWatches also fails writes half of the time, as only then does nothing tell of a write that landed.
func (s *storm) delayWatches() {
	l := s.links[s.leader()]
	l.stall.Lock()
	defer l.stall.Unlock()
	l.failing.Store(s.r.IntN(2) == 0)
	defer l.failing.Store(false)
	s.lasting()
}

func (s *storm) failWrites() {
	l := s.links[s.leader()]
	l.failing.Store(true)
	defer l.failing.Store(false)
	s.lasting()
}

func (s *storm) removeCRD() {
	name := []string{"noderesourcetopologies", "noderesourcetopologies", "customnoderesources"}[s.r.IntN(3)]
	crds, err := manifest.Read(os.DirFS("../sandbox/crds"), "*_"+name+".yaml")
	Must(s.T, errors.Join(err, s.c.Delete(s.Context(), crds[0].DeepCopy())))
	s.lasting()
	Eventually(s.T, func() error { return manifest.InstallCRD(s.Context(), s.c, crds[0]) })
	for i := range chaosNodes {
		s.c.Annotate(s.T, Read[corev1.Node](s.T, s.c, "", fmt.Sprint("node-", i)), knobs.Republish, fmt.Sprint(s.r.Uint64()))
	}
}

type footprint struct{ goroutines, heapMiB float64 }

// footprint is the leader's, just after a collection.
func (s *storm) footprint() footprint {
	leader := s.replicas[s.leader()]
	status, _, err := Get(s.Context(), leader, "/debug/pprof/heap?gc=1", s.watch.adminToken)
	Must(s.T, errors.Join(err, Want("the status", status, http.StatusOK)))
	m := s.c.Scrape(s.T, leader)
	return footprint{m.Sum("go_goroutines"), m.Sum("go_gc_heap_live_bytes") / (1 << 20)}
}

// within allows for idle connections, and for what is remembered of recent pods and Events.
func (f footprint) within(before footprint) error {
	if f.goroutines > before.goroutines+20 || f.heapMiB > before.heapMiB+8 || f.heapMiB == 0 {
		return fmt.Errorf("the leader is at %+v, and began at %+v", f, before)
	}
	return nil
}
