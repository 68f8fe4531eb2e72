package scaleup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/self"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// RequestedCondition is on each pod for which a node has been asked. It keeps any later leader from asking again.
const RequestedCondition corev1.PodConditionType = "keelson.io/NodeRequested"

const (
	// passInterval is below the second for which Karpenter collects pods before it acts.
	passInterval = 500 * time.Millisecond
	retryAfter   = 10 * time.Second
)

// Params is what a Requester is made from.
type Params struct {
	fx.In

	Settings  settings.Scheduler
	Namespace self.Namespace
	Client    clients.Cached
	Live      clients.Live
	View      *informers.View
	Events    events.EventRecorder
	Actions   actionlog.Log
	Clock     clock.WithTicker
}

// Requester creates and deletes the placeholders.
type Requester struct {
	with Params

	mu sync.Mutex
	// requests is by the UID of the waiting pod.
	requests map[types.UID]*request
}

type request struct {
	placeholder *corev1.Pod
	// peers is the most requests that were open at once in this one's time, itself included.
	peers int
}

// NewRequester only builds.
func NewRequester(p Params) *Requester {
	return &Requester{with: p, requests: map[types.UID]*request{}}
}

// Run works on the leader. With the feature off, it only deletes what is left from when that was on.
func (r *Requester) Run(ctx context.Context, tracker *numa.Tracker) {
	adopted := false
	for {
		var err error
		if !adopted {
			err = r.adoptPlaceholders(ctx)
			adopted = err == nil
		}
		if adopted {
			err = errors.Join(r.review(ctx), r.askForNodes(ctx, tracker))
		}
		pause := passInterval
		switch {
		case ctx.Err() != nil, err == nil && !r.with.Settings.ScaleUp.Enabled:
			return
		case err != nil:
			klog.FromContext(ctx).Error(err, "Cannot keep the placeholders for node autoscalers; trying again")
			pause = retryAfter
		}
		select {
		case <-ctx.Done():
		case <-r.with.Clock.After(pause):
		}
	}
}

// BeforeBind deletes a pod's placeholder. If the pod were bound first, an autoscaler could see its new node taken, and add another.
func (r *Requester) BeforeBind(ctx context.Context, pod *corev1.Pod) {
	// After a failure, the next pass tries again.
	_ = r.withdraw(ctx, pod.UID, "its pod has a node")
}

func (r *Requester) adoptPlaceholders(ctx context.Context) error {
	var list corev1.PodList
	if err := r.with.Client.List(ctx, &list, client.InNamespace(r.with.Namespace), client.HasLabels{PlaceholderLabel}); err != nil {
		return err
	}
	for i := range list.Items {
		r.open(&list.Items[i])
	}
	return nil
}

func (r *Requester) open(placeholder *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests[types.UID(placeholder.Labels[PlaceholderLabel])] = &request{placeholder: placeholder}
	for _, open := range r.requests {
		open.peers = max(open.peers, len(r.requests))
	}
}

func (r *Requester) openRequests() map[types.UID]*request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.requests)
}

func (r *Requester) withdraw(ctx context.Context, uid types.UID, reason string) error {
	r.mu.Lock()
	open := r.requests[uid]
	r.mu.Unlock()
	if open == nil {
		return nil
	}
	if err := r.with.Client.Delete(ctx, open.placeholder.DeepCopy()); client.IgnoreNotFound(err) != nil {
		return err
	}
	r.with.Actions.Record(open.placeholder, "Delete", reason)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.requests, uid)
	return nil
}

// review ends the requests that are over, and shows the others to the autoscaler.
func (r *Requester) review(ctx context.Context) (err error) {
	for uid, open := range r.openRequests() {
		err = errors.Join(err, r.reviewOne(ctx, uid, open))
	}
	return err
}

func (r *Requester) reviewOne(ctx context.Context, uid types.UID, open *request) error {
	key, _ := toolscache.ParseObjectName(open.placeholder.Annotations[podAnnotation])
	pod := &corev1.Pod{}
	if err := r.with.Client.Get(ctx, key.AsNamespacedName(), pod); client.IgnoreNotFound(err) != nil {
		return err
	}
	switch {
	case !r.with.Settings.ScaleUp.Enabled:
		return r.withdraw(ctx, uid, "scaleUp is off")
	case pod.UID != uid || pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil:
		return r.withdraw(ctx, uid, "its pod no longer waits")
	}
	taken, err := r.newNodesTaken(ctx, open.placeholder)
	if err != nil {
		return err
	}
	var failure string
	switch timeout := r.with.Settings.ScaleUp.Timeout.Duration; {
	case taken >= open.peers:
		// An autoscaler would go on adding nodes for as long as other pods got to them first.
		failure = "other pods have taken the new nodes"
	case r.with.Clock.Since(open.placeholder.CreationTimestamp.Time) > timeout:
		failure = fmt.Sprintf("no node that takes the pod came in %s", timeout)
	default:
		return r.announce(ctx, pod, open.placeholder)
	}
	r.with.Events.Eventf(pod, nil, corev1.EventTypeWarning, "NodeRequestEnded", "ScaleUp", "keelson will not ask for a node again: %s", failure)
	return r.withdraw(ctx, uid, failure)
}

// newNodesTaken counts the nodes that have come since the placeholder, and that it would fit but for their workloads.
func (r *Requester) newNodesTaken(ctx context.Context, placeholder *corev1.Pod) (int, error) {
	nodes, nodesErr := r.with.View.Informer(ctx, &corev1.Node{})
	pods, podsErr := r.with.View.Informer(ctx, &corev1.Pod{})
	if err := errors.Join(nodesErr, podsErr); err != nil {
		return 0, err
	}
	wanted := nodeaffinity.GetRequiredNodeAffinity(placeholder)
	empty := sets.New[string]()
	for _, obj := range nodes.GetStore().List() {
		node := obj.(*corev1.Node)
		if node.CreationTimestamp.Before(&placeholder.CreationTimestamp) {
			continue
		}
		if matches, _ := wanted.Match(node); matches {
			empty.Insert(node.Name)
		}
	}
	newNodes := len(empty)
	if newNodes == 0 {
		return 0, nil
	}
	for _, obj := range pods.GetStore().List() {
		if pod := obj.(*corev1.Pod); isWorkload(pod) {
			empty.Delete(pod.Spec.NodeName)
		}
	}
	return newNodes - len(empty), nil
}

// announce marks the pod before it marks the placeholder unschedulable, which is all that an autoscaler goes by.
func (r *Requester) announce(ctx context.Context, pod, placeholder *corev1.Pod) error {
	if hasCondition(placeholder, corev1.PodScheduled) {
		return nil
	}
	message := "Placeholder " + klog.KObj(placeholder).String() + " asks the node autoscaler for a node, as NUMA zones are fragmented"
	err := r.setCondition(ctx, pod, corev1.PodCondition{Type: RequestedCondition, Status: corev1.ConditionTrue, Message: message})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	r.with.Events.Eventf(pod, nil, corev1.EventTypeNormal, "NodeRequested", "ScaleUp", "%s", message)
	unschedulable := corev1.PodCondition{
		Type:    corev1.PodScheduled,
		Status:  corev1.ConditionFalse,
		Reason:  corev1.PodReasonUnschedulable,
		Message: "It stands for pod " + klog.KObj(pod).String() + ", which fits no node's NUMA zones",
	}
	if err := r.setCondition(ctx, placeholder, unschedulable); client.IgnoreNotFound(err) != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if open := r.requests[pod.UID]; open != nil {
		marked := placeholder.DeepCopy()
		podutil.UpdatePodCondition(&marked.Status, &unschedulable)
		r.requests[pod.UID] = &request{placeholder: marked, peers: open.peers}
	}
	return nil
}

func hasCondition(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	_, condition := podutil.GetPodCondition(&pod.Status, kind)
	return condition != nil
}

func (r *Requester) setCondition(ctx context.Context, pod *corev1.Pod, condition corev1.PodCondition) error {
	edited := pod.DeepCopy()
	podutil.UpdatePodCondition(&edited.Status, &condition)
	return r.with.Client.Status().Patch(ctx, edited, client.StrategicMergeFrom(pod))
}

// askForNodes creates placeholders for the pods that have waited longest, up to the limit.
func (r *Requester) askForNodes(ctx context.Context, tracker *numa.Tracker) (errs error) {
	cfg := r.with.Settings.ScaleUp
	open := r.openRequests()
	room := int(cfg.MaxPlaceholders) - len(open)
	if !cfg.Enabled || room <= 0 {
		return nil
	}
	waiting := tracker.FragmentedPods()
	slices.SortFunc(waiting, func(a, b numa.FragmentedPod) int { return a.Since.Compare(b.Since) })
	for _, need := range waiting {
		if room == 0 || r.with.Clock.Since(need.Since) < cfg.After.Duration {
			break
		}
		if open[need.Pod.UID] != nil || !wouldHelp(need.Pod) || hasCondition(need.Pod, RequestedCondition) {
			continue
		}
		created, err := r.createPlaceholder(ctx, need, tracker)
		if created {
			room--
		}
		errs = errors.Join(errs, client.IgnoreNotFound(err))
	}
	return errs
}

func (r *Requester) createPlaceholder(ctx context.Context, need numa.FragmentedPod, tracker *numa.Tracker) (created bool, _ error) {
	// The tracker has the pod as it was at its last attempt.
	pod := &corev1.Pod{}
	node := &corev1.Node{}
	if err := errors.Join(
		r.with.Client.Get(ctx, client.ObjectKeyFromObject(need.Pod), pod),
		r.with.Client.Get(ctx, client.ObjectKey{Name: need.Node}, node),
	); err != nil {
		return false, err
	}
	machine := tracker.Machine(need.Node)
	if machine == nil || pod.UID != need.Pod.UID || pod.Spec.NodeName != "" || !wouldHelp(pod) || hasCondition(pod, RequestedCondition) {
		return false, nil
	}
	placeholder := newPlaceholder(string(r.with.Namespace), pod, node, machine)

	// With this owner, a placeholder cannot outlive keelson, however that is removed.
	installation := informers.ConfigMapMetadata()
	err := r.with.Live.Get(ctx, client.ObjectKey{Namespace: placeholder.Namespace, Name: self.Name}, installation)
	if client.IgnoreNotFound(err) != nil {
		return false, err
	}
	if err == nil {
		placeholder.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: self.Name, UID: installation.UID}}
	}
	// Create sets this too, unless the placeholder is there from a request whose answer was lost.
	placeholder.CreationTimestamp = metav1.NewTime(r.with.Clock.Now())
	if err := r.with.Client.Create(ctx, placeholder); client.IgnoreAlreadyExists(err) != nil {
		return false, fmt.Errorf("create a placeholder for pod %s: %w", klog.KObj(pod), err)
	}
	r.with.Actions.Record(placeholder, "Create", "pod "+klog.KObj(pod).String()+" waits only because NUMA zones are fragmented")
	r.open(placeholder)
	return true, nil
}
