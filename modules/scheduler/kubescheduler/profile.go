package kubescheduler

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// wrappedProfile is one profile's plugins, with the few steps that keelson does differently.
type wrappedProfile struct {
	framework.Framework
	gangs      *gangCycles
	beforeBind func(context.Context, *corev1.Pod)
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
	return p.Framework.RunFilterPluginsWithNominatedPods(ctx, cycle, pod, info)
}

func (p wrappedProfile) RunPodGroupPostFilterPlugins(
	ctx context.Context, cycle *framework.CycleState, gang fwk.PodGroupInfo, try fwk.PodGroupSchedulingFunc,
) (result *fwk.PodGroupPostFilterResult, status *fwk.Status) {
	status = p.gangs.afterRefusal(ctx, p, try, func() (status *fwk.Status) {
		result, status = p.Framework.RunPodGroupPostFilterPlugins(ctx, cycle, gang, try)
		return status
	})
	return result, status
}

func (p wrappedProfile) RunBindPlugins(ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if p.beforeBind != nil {
		p.beforeBind(ctx, pod)
	}
	return p.Framework.RunBindPlugins(ctx, cycle, pod, node)
}
