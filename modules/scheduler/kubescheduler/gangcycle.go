package kubescheduler

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/keelson-io/keelson/modules/scheduler/gangs"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// withdrawalLimit bounds how long the scheduling loop waits for the members of a broken attempt to give up their nodes.
const withdrawalLimit = 10 * time.Second

// gangCycles runs around each of kube-scheduler's cycles for a gang.
type gangCycles struct {
	scheduler *scheduler.Scheduler
	registry  *gangs.Registry
	tracker   *numa.Tracker
	// current is nil unless a gang is being tried. Only the scheduling loop uses it.
	current *gangAttempt
	// refused is the current attempt once it has failed. The failure handler also runs outside the loop.
	refused atomic.Pointer[gangAttempt]
}

// gangAttempt is one cycle of one gang.
type gangAttempt struct {
	key      gangs.Key
	standing gangs.Standing
	members  []*corev1.Pod
	began    time.Time
	claims   map[string]gangs.Key

	// shortage is set if the gang's minResources are not free.
	shortage string
	// fitting counts the members that have found a node, and miss is the refusal of the first that has not.
	fitting int
	miss    *framework.FitError
	// over says that any further trial is only a supposition.
	over bool
}

// next wraps Scheduler.NextEntity, which is also the first call after a cycle.
func (c *gangCycles) next(
	ctx context.Context, pop func(klog.Logger) (framework.QueuedEntityInfo, error),
) func(klog.Logger) (framework.QueuedEntityInfo, error) {
	return func(log klog.Logger) (framework.QueuedEntityInfo, error) {
		if c.current != nil {
			c.withdrawWaitingMembers(ctx, c.current)
			c.current = nil
			c.refused.Store(nil)
		}
		entity, err := pop(log)
		if gang, isGang := entity.(*framework.QueuedPodGroupInfo); isGang {
			c.begin(gang)
		}
		return entity, err
	}
}

func (c *gangCycles) begin(gang *framework.QueuedPodGroupInfo) {
	key := gangs.Key{Namespace: gang.Namespace, Name: gang.Name}
	c.current = &gangAttempt{key: key, standing: c.registry.Standing(key), began: time.Now(), claims: c.registry.ClaimsAgainst(key)}
	for _, members := range gang.QueuedPodInfos {
		orderMembers(members, gang.Attempts)
		for _, member := range members {
			member.Pod = c.registry.Present(member.Pod)
			c.current.members = append(c.current.members, member.Pod)
		}
	}
	gang.UnscheduledPods = slices.Clone(c.current.members)
}

// orderMembers puts the largest first, as small ones would spread out and leave it no zone. kube-scheduler
// never goes back on a member's node, and no one order suits every gang, so each second attempt takes a random one.
func orderMembers(members []*framework.QueuedPodInfo, attempt int) {
	differ := func(member *framework.QueuedPodInfo) bool {
		return member.PodSignature == nil || !slices.Equal(member.PodSignature, members[0].PodSignature)
	}
	if attempt%2 == 0 && slices.ContainsFunc(members, differ) {
		rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		return
	}
	slices.SortFunc(members, func(a, b *framework.QueuedPodInfo) int { return largestFirst(a.PodInfo, b.PodInfo) })
}

func largestFirst(a, b *framework.PodInfo) int {
	first, second := a.CalculateResource().Resource, b.CalculateResource().Resource
	return cmp.Or(
		cmp.Compare(len(second.GetScalarResources()), len(first.GetScalarResources())),
		cmp.Compare(second.GetMilliCPU(), first.GetMilliCPU()),
		cmp.Compare(second.GetMemory(), first.GetMemory()),
		cmp.Compare(a.Pod.Name, b.Pod.Name),
	)
}

// checkMinResources refuses the first member that is tried, and so the gang, if its minResources are not free.
func (a *gangAttempt) checkMinResources(pod *corev1.Pod, nodes []fwk.NodeInfo) error {
	if a.fitting == 0 && a.miss == nil && !a.over {
		a.shortage = a.standing.Shortage(a.key, a.members, nodes)
	}
	if a.shortage == "" {
		return nil
	}
	diagnosis := framework.Diagnosis{NodeToStatus: framework.NewDefaultNodeToStatus(), PreFilterMsg: a.shortage}
	return &framework.FitError{Pod: pod, NumAllNodes: len(nodes), Diagnosis: diagnosis}
}

// noteMember takes the result of choosing a node for one member. miss is nil if one was found.
func (a *gangAttempt) noteMember(cycle fwk.CycleState, miss *framework.FitError) {
	switch {
	case a.over:
	case miss == nil:
		a.fitting++
	case a.miss == nil:
		a.miss = miss
		a.miss.Diagnosis.PostFilterMsg = strings.Join(numa.Notes(cycle, miss.Pod), ", ")
	}
}

// claimOn refuses a node that is kept for a gang ahead of this one. It is nil for any other node.
func (a *gangAttempt) claimOn(node string) *fwk.Status {
	claimant, claimed := a.claims[node]
	if !claimed {
		return nil
	}
	// The other gang may be another tenant's.
	whom := "a gang that has waited longer"
	if claimant.Namespace == a.key.Namespace {
		whom = claimant.String() + ", which has waited longer"
	}
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) are kept for "+whom).WithPlugin(names.GangScheduling)
}

// summary says how far the gang got.
func (a *gangAttempt) summary() string {
	if a.shortage != "" || a.standing.MinCount == 1 {
		return ""
	}
	return a.standing.Shortfall(a.key, a.standing.Bound+a.fitting, a.miss.Pod.Name)
}

// afterRefusal runs the profile's own plugins for a gang that does not fit, which is to say preemption.
// If that finds no victims, the gang may claim nodes against those behind it.
func (c *gangCycles) afterRefusal(
	ctx context.Context, plugins framework.Framework, try fwk.PodGroupSchedulingFunc, preempt func() *fwk.Status,
) (status *fwk.Status) {
	attempt := c.current
	attempt.over = true
	var wanted []string
	defer func() { c.registry.Refused(attempt.key, time.Since(attempt.began), wanted) }()
	if attempt.miss == nil {
		return fwk.NewStatus(fwk.Unschedulable)
	}
	nodes, err := plugins.SnapshotSharedLister().NodeInfos().List()
	if err != nil {
		return fwk.AsStatus(err)
	}
	status = fwk.NewStatus(fwk.Unschedulable)
	if attempt.shortage == "" {
		c.tracker.SupposeDepartures(nodes, func() {
			status = preempt()
			if status.IsRejected() {
				wanted = nodesButFor(ctx, plugins, c.inTheWayOf(attempt.key, nodes), try)
			}
		})
	}
	// The members beyond a gang's minimum each keep their own message.
	if attempt.standing.Bound < attempt.standing.MinCount && !status.IsError() {
		diagnosis := &attempt.miss.Diagnosis
		parts := []string{attempt.summary(), diagnosis.PostFilterMsg, status.Message()}
		diagnosis.PostFilterMsg = strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ". ")
		c.refused.Store(attempt)
		// This goes into the PodGroup's condition.
		status = fwk.NewStatus(status.Code(), attempt.miss.Error())
	}
	return status
}

// inTheWayOf returns a gang's overtakers. One that is being deleted is no member
// any more, but still has its room, and the claim must last until it has gone.
func (c *gangCycles) inTheWayOf(key gangs.Key, nodes []fwk.NodeInfo) []*corev1.Pod {
	pods := c.registry.Overtakers(key)
	if !c.registry.HasClaim(key) {
		return pods
	}
	for _, node := range nodes {
		for _, info := range node.GetPods() {
			if pod := info.GetPod(); pod.DeletionTimestamp != nil {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}

// nodesButFor returns the nodes that the gang would use if some pods were gone. It is empty if it would not fit even then.
func nodesButFor(ctx context.Context, plugins framework.Framework, gone []*corev1.Pod, try fwk.PodGroupSchedulingFunc) (nodes []string) {
	snapshot := plugins.MutableSnapshotSharedLister()
	if len(gone) == 0 || snapshot.StartMutations() != nil {
		return nil
	}
	defer func() { _ = snapshot.EndMutations() }() // it fails only if they have not been started
	for _, pod := range gone {
		// The registry may be ahead of the snapshot, which then lacks the pod already.
		_ = snapshot.RemovePod(klog.FromContext(ctx), pod, pod.Spec.NodeName)
	}
	assignments, status := try(ctx)
	if !status.IsSuccess() {
		return nil
	}
	for _, assignment := range assignments.ProposedAssignments {
		if node := assignment.GetNodeName(); node != "" {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// onFailure gives every member of a refused gang the same message. kube-scheduler would give the cause only to the one that did not fit.
func (c *gangCycles) onFailure(handle scheduler.FailureHandlerFn) scheduler.FailureHandlerFn {
	return func(
		ctx context.Context, plugins framework.Framework, pod *framework.QueuedPodInfo,
		status *fwk.Status, nomination *fwk.NominatingInfo, start time.Time,
	) {
		key, _ := gangs.KeyOf(pod.Pod)
		if attempt := c.refused.Load(); attempt != nil && attempt.key == key && status.IsRejected() {
			status = fwk.NewStatus(fwk.Unschedulable).WithError(attempt.miss)
			if attempt.standing.PartlyBound && (nomination == nil || nomination.NominatedNodeName == "") {
				// The last leader nominated the member, and that keeps its room while this one's ledger is still unsure.
				nomination = nil
			}
		}
		handle(ctx, plugins, pod, status, nomination, start)
	}
}

// withdrawWaitingMembers ends an attempt in which a node changed after the trial, so that a member could not be reserved.
// The others would hold their nodes for five minutes, in wait for it.
func (c *gangCycles) withdrawWaitingMembers(ctx context.Context, attempt *gangAttempt) {
	var withdrawn []*corev1.Pod
	for _, member := range attempt.members {
		plugins := c.scheduler.Profiles[member.Spec.SchedulerName]
		waiting := plugins.GetWaitingPod(member.UID)
		if waiting != nil && slices.Contains(waiting.GetPendingPlugins(), names.GangScheduling) {
			waiting.Reject(names.GangScheduling, "another member of "+attempt.key.String()+" has lost its node")
			withdrawn = append(withdrawn, member)
		}
	}
	// Until they are forgotten they count as placed, and the next attempt would bind the others without them.
	_ = wait.PollUntilContextTimeout(ctx, time.Millisecond, withdrawalLimit, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(withdrawn, func(member *corev1.Pod) bool {
			assumed, _ := c.scheduler.Cache.IsAssumedPod(member)
			return assumed
		}), nil
	})
}
