package kubescheduler

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"k8s.io/kubernetes/pkg/scheduler/profile"
)

// wrappedProfile is one profile's plugins, with the few steps that keelson does differently.
type wrappedProfile struct {
	framework.Framework
	gangs      *gangCycles
	rankings   *rankings
	lowest     lowestPriorities
	refusal    *lastRefusal
	traffic    *traffic
	beforeBind func(context.Context, *corev1.Pod)
	wasBound   func(ctx context.Context, pod *corev1.Pod, node string) bool
}

// wrapProfiles gives each profile what shared has.
func wrapProfiles(profiles profile.Map, shared wrappedProfile) {
	shared.lowest = lowestPriorities{}
	bySignature := map[string]*ranking{}
	for name, plugins := range profiles {
		shared.Framework = plugins
		shared.rankings = newRankings(plugins, bySignature)
		profiles[name] = shared
	}
}

// GetNodeHint is called before any node is filtered.
func (p wrappedProfile) GetNodeHint(ctx context.Context, pod *corev1.Pod, signature fwk.PodSignature, cycle fwk.CycleState, _ int64) string {
	return p.rankings.propose(ctx, p, cycle, pod, signature)
}

// RunScorePlugins is called only if there was no hint.
func (p wrappedProfile) RunScorePlugins(
	ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo,
) ([]fwk.NodePluginScores, *fwk.Status) {
	scores, status := p.Framework.RunScorePlugins(ctx, cycle, pod, nodes)
	if status.IsSuccess() {
		p.rankings.remember(p, nodes, scores)
	}
	return scores, status
}

// StoreScheduleResults only keeps kube-scheduler's count of hints.
func (p wrappedProfile) StoreScheduleResults(_ context.Context, _ fwk.PodSignature, hint, chosen string, _ framework.SortedScoredNodes, _ int64) {
	result := metrics.BatchAttemptHintNotUsed
	switch hint {
	case "":
		result = metrics.BatchAttemptNoHint
	case chosen:
		result = metrics.BatchAttemptHintUsed
	}
	metrics.BatchAttemptStats.WithLabelValues(p.ProfileName(), result).Inc()
}

func (p wrappedProfile) RunReservePluginsReserve(ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	// A pod's affinity to other pods changes their scores on every node of its topology domain.
	if len(keysSelectedBy(pod.Spec.Affinity)) > 0 {
		p.rankings.forget()
	}
	return p.Framework.RunReservePluginsReserve(ctx, cycle, pod, node)
}

func (p wrappedProfile) RunPostFilterPlugins(
	ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, refusals fwk.NodeToStatusReader,
) (*fwk.PostFilterResult, *fwk.Status) {
	refusals = nodesWithVictims{NodeToStatusReader: refusals, nodes: p.lowest.below(corev1helpers.PodPriority(pod), p.SnapshotSharedLister())}
	return p.Framework.RunPostFilterPlugins(ctx, cycle, pod, refusals)
}

// RunFilterPluginsWithNominatedPods filters a node that has no nominated pods directly.
// kube-scheduler would first derive a logger and a context for each node.
func (p wrappedProfile) RunFilterPluginsWithNominatedPods(
	ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, info fwk.NodeInfo,
) *fwk.Status {
	if attempt := p.gangs.current; attempt != nil {
		if claim := attempt.claimOn(info.Node().Name); claim != nil {
			return claim
		}
	}
	if len(p.NominatedPodsForNode(info.Node().Name)) == 0 {
		return p.RunFilterPlugins(ctx, cycle, pod, info)
	}
	p.refusal.sawNominated.Store(true)
	return p.Framework.RunFilterPluginsWithNominatedPods(ctx, cycle, pod, info)
}

func (p wrappedProfile) RunPodGroupPostFilterPlugins(
	ctx context.Context, cycle *framework.CycleState, gang fwk.PodGroupInfo, try fwk.PodGroupSchedulingFunc,
) (result *fwk.PodGroupPostFilterResult, status *fwk.Status) {
	status = p.gangs.afterRefusal(ctx, p, try, func() (status *fwk.Status) {
		// Preemption would first make a victim of every pod in the cluster. A gang with a nomination may have preempted already.
		members := p.gangs.current.members
		nominated := slices.ContainsFunc(members, func(pod *corev1.Pod) bool { return pod.Status.NominatedNodeName != "" })
		if !nominated && len(p.lowest.below(corev1helpers.PodPriority(members[0]), p.SnapshotSharedLister())) == 0 {
			return fwk.NewStatus(fwk.Unschedulable, "preemption: no pod has a lower priority")
		}
		result, status = p.Framework.RunPodGroupPostFilterPlugins(ctx, cycle, gang, try)
		return status
	})
	return result, status
}

// RunBindPlugins fails only once the API server has said that the pod is not bound. kube-scheduler gives a pod's room
// back after any error, and if the watch lags, it would give that to another pod before it heard of the bind.
func (p wrappedProfile) RunBindPlugins(ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if p.beforeBind != nil {
		p.beforeBind(ctx, pod)
	}
	end := p.traffic.beginBind()
	status := p.Framework.RunBindPlugins(ctx, cycle, pod, node)
	end()
	if !status.IsSuccess() && p.wasBound != nil && p.wasBound(ctx, pod, node) {
		return nil
	}
	return status
}
