package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

const nodeNameField = "spec.nodeName"

// evictor evicts at the configured rate, and only what a live read confirms.
type evictor struct {
	agents   []*agent
	cache    client.Reader
	live     client.Reader
	pods     rest.Interface
	reporter *reporter
	dryRun   bool
	clock    clock.PassiveClock
	limiter  *rate.Limiter
	// refused spaces out the tries of each pod, by UID.
	refused *flowcontrol.Backoff
}

func newEvictor(cfg settings.Lifecycle, agents []*agent, view *informers.View, live clients.Live, kube clients.Fenced, r *reporter, clk clock.WithTicker) (*evictor, error) {
	e := &evictor{
		agents: agents, cache: view, live: live, pods: kube.CoreV1().RESTClient(),
		reporter: r, dryRun: cfg.DryRun, clock: clk,
		limiter: rate.NewLimiter(rate.Limit(cfg.EvictionsPerSecond), 1),
		refused: flowcontrol.NewBackOff(2*time.Second, time.Minute),
	}
	// A rehearsed eviction leaves the pod there, and is not worth repeating soon.
	if cfg.DryRun {
		e.refused = flowcontrol.NewBackOff(time.Hour, time.Hour)
	}
	e.refused.Clock = clk
	if len(agents) == 0 {
		return e, nil
	}
	return e, view.IndexField(context.Background(), &corev1.Pod{}, nodeNameField, func(pod client.Object) []string {
		return []string{pod.(*corev1.Pod).Spec.NodeName}
	})
}

// evict removes at most one pod from the node.
func (e *evictor) evict(ctx context.Context, v verdict) error {
	now := e.clock.Now()
	if e.limiter.TokensAt(now) < 1 {
		return nil
	}
	// The cache says whether a live read is worth making.
	if pod, _, err := e.pick(ctx, e.cache, v); err != nil || pod == nil {
		return err
	}
	node := &corev1.Node{}
	if err := e.live.Get(ctx, client.ObjectKeyFromObject(v.node), node); err != nil || node.UID != v.node.UID {
		return err
	}
	v.node = node
	pod, cause, err := e.pick(ctx, e.live, v)
	if err != nil || pod == nil || !e.limiter.AllowN(now, 1) {
		return err
	}
	why := fmt.Sprintf("agent %s is down on node %s", cause.Name, node.Name)
	if e.dryRun {
		e.backOff(pod, now)
		e.reporter.did(evicted(), pod, node, "the pod would be evicted, as "+why)
		return nil
	}
	// Nothing may hold up the other deadlines: client-go would sleep out a refusal's
	// Retry-After, and given only a UID, the API server retries a mismatch for 10 s.
	err = e.pods.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}},
		}).Do(ctx).Error()
	switch {
	case err == nil:
		e.reporter.did(evicted(), pod, node, "Evicted, as "+why)
	case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
		e.backOff(pod, now)
		e.reporter.did(refused(), pod, node, fmt.Sprintf("Not evicted, though %s: %v", why, err))
	}
	return nil
}

func (e *evictor) backOff(pod *corev1.Pod, now time.Time) {
	e.refused.GC()
	e.refused.Next(string(pod.UID), now)
}

// pick returns a pod to evict now, and the agent whose failure asks for it.
func (e *evictor) pick(ctx context.Context, from client.Reader, v verdict) (*corev1.Pod, *agent, error) {
	var list corev1.PodList
	if err := from.List(ctx, &list, client.MatchingFields{nodeNameField: v.node.Name}); err != nil {
		return nil, nil, fmt.Errorf("list the node's pods: %w", err)
	}
	var all, candidates []*corev1.Pod
	for i := range list.Items {
		pod := &list.Items[i]
		all = append(all, pod)
		if e.evictable(pod) && !e.refused.IsInBackOffSinceUpdate(string(pod.UID), e.clock.Now()) {
			candidates = append(candidates, pod)
		}
	}
	for _, a := range v.evict {
		down := a.covers(v.node) && (a.failsCondition(v.node) || !slices.ContainsFunc(all, a.isReady))
		if item, ok := a.handler.GetEvictionInfo(v.node, candidates); down && ok && len(item.Pods) > 0 {
			return item.Pods[0], a, nil
		}
	}
	return nil, nil, nil
}

func (e *evictor) evictable(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	return !mirror && (owner == nil || owner.Kind != "DaemonSet") && pod.DeletionTimestamp == nil && !podutil.IsPodTerminal(pod) &&
		!slices.ContainsFunc(e.agents, func(a *agent) bool { return a.is(pod) })
}
