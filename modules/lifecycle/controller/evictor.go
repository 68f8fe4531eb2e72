package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/platform/clients"
)

// evictor evicts at the configured rate, and only what a live read confirms.
type evictor struct {
	agents   []*health.Agent
	cache    client.Reader
	live     client.Reader
	post     func(context.Context, *policyv1.Eviction) error
	reporter *reporter
	dryRun   bool
	clock    clock.PassiveClock
	limiter  *rate.Limiter

	// turns counts the requests so far, so that the node that has waited longest can go next.
	turns     uint64
	histories map[types.UID]*evictionHistory
	// due names the nodes on which a new pod needs a pass. Event handlers read it.
	due atomic.Pointer[sets.Set[string]]
}

func newEvictor(
	cfg settings.Lifecycle, agents []*health.Agent, cache clients.Cached, live clients.Live, kube clients.Fenced,
	reporter *reporter, clk clock.WithTicker,
) *evictor {
	return &evictor{
		agents: agents,
		cache:  cache,
		live:   live,
		post: func(ctx context.Context, eviction *policyv1.Eviction) error {
			// The typed client would sleep out a refusal's Retry-After, and hold up every other deadline.
			return kube.CoreV1().RESTClient().Post().
				Namespace(eviction.Namespace).Resource("pods").Name(eviction.Name).SubResource("eviction").
				MaxRetries(0).Body(eviction).Do(ctx).Error()
		},
		reporter:  reporter,
		dryRun:    cfg.DryRun,
		clock:     clk,
		limiter:   rate.NewLimiter(rate.Limit(cfg.EvictionsPerSecond), 1),
		histories: map[types.UID]*evictionHistory{},
	}
}

// isDue reports whether the last pass found the node's pods due for eviction.
func (e *evictor) isDue(node string) bool {
	due := e.due.Load()
	return due != nil && due.Has(node)
}

// forgetUntainted drops the history of each node that has recovered or gone.
func (e *evictor) forgetUntainted(all []health.NodeDecision) {
	tainted := sets.New[types.UID]()
	for _, node := range all {
		if slices.ContainsFunc(node.Agents, func(a health.AgentDecision) bool { return a.Taint || a.Open }) {
			tainted.Insert(node.Node.UID)
		}
	}
	maps.DeleteFunc(e.histories, func(uid types.UID, _ *evictionHistory) bool { return !tainted.Has(uid) })
}

// run evicts at most one pod from each node, starting with the node that has waited longest.
// It asks for another pass only if a pod is still waiting. A pod that arrives later starts one itself.
func (e *evictor) run(ctx context.Context, due []health.NodeDecision, next *nextPass) {
	names := sets.New[string]()
	for _, node := range due {
		names.Insert(node.Node.Name)
		if e.histories[node.Node.UID] == nil {
			e.histories[node.Node.UID] = newEvictionHistory()
		}
	}
	// This comes before the pods are listed, so that each pod is either in the list or starts a pass.
	e.due.Store(&names)

	slices.SortStableFunc(due, func(a, b health.NodeDecision) int {
		return cmp.Compare(e.histories[a.Node.UID].lastTurn, e.histories[b.Node.UID].lastTurn)
	})
	for _, node := range due {
		// The cache says whether a live read is worth making.
		waiting, err := e.hasWaitingPod(ctx, node, next)
		if err == nil && waiting {
			if e.limiter.TokensAt(e.clock.Now()) < 1 {
				// Going on could give the next token to a node whose turn it is not.
				next.by(nextToken(e.limiter, e.clock.Now()))
				return
			}
			err = e.confirmAndEvict(ctx, node, next)
		}
		if err != nil {
			logFailure(ctx, node, err)
			next.by(e.clock.Now().Add(retryAfter))
		}
	}
}

// hasWaitingPod reports whether the cache has a pod to evict now. It also reports the pods
// that have to stay, and asks for a pass when a refused pod may be tried again.
func (e *evictor) hasWaitingPod(ctx context.Context, node health.NodeDecision, next *nextPass) (bool, error) {
	pods, err := ListPodsOn(ctx, e.cache, node.Node.Name)
	if err != nil {
		return false, err
	}
	history := e.histories[node.Node.UID]
	history.forgetDeleted(pods)
	now := e.clock.Now()
	waiting := false
	for _, candidate := range node.Candidates(e.agents, node.Node, pods) {
		retryAt := history.retryAt(candidate.Pod)
		switch {
		case history.wouldLoop(candidate):
			e.reportSkipped(history, candidate, node.Node)
		case now.Before(retryAt):
			next.by(retryAt)
		default:
			waiting = true
		}
	}
	return waiting, nil
}

func (e *evictor) reportSkipped(history *evictionHistory, candidate health.Candidate, node *corev1.Node) {
	if history.skipped.Has(candidate.Pod.UID) {
		return
	}
	history.skipped.Insert(candidate.Pod.UID)
	e.reporter.evictionSkipped(candidate.Pod, evictionReason(candidate, node))
}

// confirmAndEvict reads the node and its pods from the API server, and evicts one pod if they agree with the cache.
func (e *evictor) confirmAndEvict(ctx context.Context, node health.NodeDecision, next *nextPass) error {
	liveNode := &corev1.Node{}
	if err := e.live.Get(ctx, client.ObjectKeyFromObject(node.Node), liveNode); err != nil {
		return fmt.Errorf("get the Node: %w", err)
	}
	pods, err := ListPodsOn(ctx, e.live, liveNode.Name)
	if err != nil {
		return err
	}
	history := e.histories[node.Node.UID]
	now := e.clock.Now()
	candidates := node.Candidates(e.agents, liveNode, pods)
	first := slices.IndexFunc(candidates, func(c health.Candidate) bool {
		return !history.wouldLoop(c) && !now.Before(history.retryAt(c.Pod))
	})
	if liveNode.UID != node.Node.UID || first < 0 {
		// The cache is behind.
		next.by(now.Add(retryAfter))
		return nil
	}

	e.limiter.ReserveN(now, 1)
	e.turns++
	history.lastTurn = e.turns
	e.evict(ctx, candidates[first], liveNode, pods)
	next.by(nextToken(e.limiter, now))
	return nil
}

// evict makes one request, and records its outcome. pods is all the pods of the node.
func (e *evictor) evict(ctx context.Context, candidate health.Candidate, node *corev1.Node, pods []*corev1.Pod) {
	pod := candidate.Pod
	history := e.histories[node.UID]
	reason := evictionReason(candidate, node)
	if e.dryRun {
		history.recordDryRun(pod, e.clock.Now())
		e.reporter.wouldEvict(pod, node, reason)
		return
	}
	err := e.post(ctx, evictionOf(pod))
	switch {
	case err == nil:
		history.recordEviction(pod, pods)
		e.reporter.evicted(pod, node, reason)
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		// The pod has gone or changed, and the next pass looks at it again.
	default:
		history.recordRefusal(pod, e.clock.Now())
		e.reporter.evictionRefused(pod, node, reason, err)
	}
}

// evictionOf fails if the pod has changed.
func evictionOf(pod *corev1.Pod) *policyv1.Eviction {
	return &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// Given only a UID, the API server would retry a mismatch for 10 s.
		DeleteOptions: &metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion},
		},
	}
}

func evictionReason(candidate health.Candidate, node *corev1.Node) string {
	return fmt.Sprintf("agent %s is down on node %s: %s", candidate.Status.Agent.Name, node.Name, candidate.Status.Cause)
}
