package controller

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson-io/keelson/modules/lifecycle/handler"
	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/clients"
)

// evictorTest has nodes whose agent has long been down, and evicts one pod a second.
type evictorTest struct {
	*testing.T
	evictor *evictor
	client  client.Client
	clock   *clocktesting.FakeClock
	events  *events.FakeRecorder
	due     []health.NodeDecision
	// requests names the pod of each request for an eviction. refusal is the answer to them all.
	requests []string
	refusal  error
}

func newEvictorTest(t *testing.T, nodeNames ...string) *evictorTest {
	cfg := settings.Default()
	cfg.Agents = []settings.Agent{{
		Name: "agent", Namespace: "system", Selector: "app=agent",
		Handler: handler.AgentHandlerNode, EvictSelector: "app=job", EvictAfter: &metav1.Duration{Duration: time.Minute},
	}}
	agents, err := health.NewAgents(cfg, handler.NewHandlers())
	must(t, err)
	e := &evictorTest{
		T:      t,
		client: fake.NewClientBuilder().WithIndex(&corev1.Pod{}, nodeNameField, nodeNameOf).Build(),
		clock:  clocktesting.NewFakeClock(time.Unix(1e9, 0)),
		events: events.NewFakeRecorder(100),
	}
	reporter := newReporter(cfg, agents, e.events, actionlog.Log{}, prometheus.NewRegistry())
	e.evictor = newEvictor(cfg, agents, clients.Cached{Client: e.client}, clients.Live{Reader: e.client},
		clients.Fenced{}, reporter, e.clock)
	e.evictor.post = e.post
	for _, name := range nodeNames {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		must(t, e.client.Create(t.Context(), node))
		e.due = append(e.due, health.NodeDecision{Node: node, Agents: []health.AgentDecision{{
			AgentStatus: health.AgentStatus{Agent: agents[0], Problem: health.NoPod},
			Record:      health.Record{DownSince: e.clock.Now().Add(-time.Hour)},
			Taint:       true,
			Evict:       true,
		}}})
	}
	return e
}

func (e *evictorTest) post(ctx context.Context, eviction *policyv1.Eviction) error {
	e.requests = append(e.requests, eviction.Name)
	if e.refusal != nil {
		return e.refusal
	}
	return e.client.Delete(ctx, &corev1.Pod{ObjectMeta: eviction.ObjectMeta})
}

// addPods adds pods of one ReplicaSet.
func (e *evictorTest) addPods(node, replicaSet string, names ...string) {
	for _, name := range names {
		must(e.T, e.client.Create(e.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: name, UID: types.UID(name), Labels: map[string]string{"app": "job"},
				OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", UID: types.UID(replicaSet), Controller: new(true)}},
			},
			Spec: corev1.PodSpec{NodeName: node},
		}))
	}
}

// pass runs the evictor, and moves the clock to the next pass. It reports whether one was asked for.
func (e *evictorTest) pass() bool {
	next := &nextPass{}
	e.evictor.forgetUntainted(e.due)
	e.evictor.run(e.Context(), slices.Clone(e.due), next)
	if next.at.IsZero() {
		return false
	}
	e.clock.SetTime(next.at)
	return true
}

func (e *evictorTest) runUntilIdle() {
	e.Helper()
	for range 100 {
		if !e.pass() {
			return
		}
	}
	e.Fatalf("the evictor keeps asking for another pass, after the requests %v", e.requests)
}

func (e *evictorTest) wantRequests(want ...string) {
	e.Helper()
	if !slices.Equal(e.requests, want) {
		e.Errorf("the requests are for %v, want %v", e.requests, want)
	}
}

func TestNodesTakeTurnsAndThenTheEvictorRests(t *testing.T) {
	e := newEvictorTest(t, "a", "b", "c")
	e.addPods("a", "set", "a1", "a2", "a3")
	e.addPods("b", "set", "b1")
	e.addPods("c", "set", "c1", "c2")
	e.runUntilIdle()
	e.wantRequests("a1", "b1", "c1", "a2", "c2", "a3")
}

func TestAReplacementThatLandsOnTheSameNodeStaysAndIsReportedOnce(t *testing.T) {
	e := newEvictorTest(t, "a")
	e.addPods("a", "set", "first", "second")
	e.pass()
	e.addPods("a", "set", "replacement")
	e.addPods("a", "another set", "latecomer")
	e.runUntilIdle()
	e.wantRequests("first", "latecomer", "second")

	close(e.events.Events)
	skipped := 0
	for event := range e.events.Events {
		if strings.Contains(event, "EvictionSkipped") {
			skipped++
		}
	}
	if skipped != 1 {
		t.Errorf("there are %d EvictionSkipped Events, want 1", skipped)
	}
}

func TestANodeThatRecoversAndFailsAgainStartsAfresh(t *testing.T) {
	e := newEvictorTest(t, "a")
	e.addPods("a", "set", "first")
	e.runUntilIdle()
	e.evictor.forgetUntainted(nil)
	e.addPods("a", "set", "second")
	e.runUntilIdle()
	e.wantRequests("first", "second")
}

func TestARefusalIsRetriedAfterAWaitThatDoublesUpToAMinute(t *testing.T) {
	e := newEvictorTest(t, "a")
	e.addPods("a", "set", "guarded")
	e.refusal = apierrors.NewTooManyRequests("a disruption budget", 10)
	start := e.clock.Now()
	var seconds []int
	for len(seconds) < 8 {
		now := e.clock.Now()
		if !e.pass() {
			t.Fatal("the evictor has given up")
		}
		if len(e.requests) > len(seconds) {
			seconds = append(seconds, int(now.Sub(start).Seconds()))
		}
	}
	if want := []int{0, 2, 6, 14, 30, 62, 122, 182}; !slices.Equal(seconds, want) {
		t.Errorf("the requests came after %v seconds, want %v", seconds, want)
	}
}
