package kubescheduler

import (
	"context"
	"errors"
	"fmt"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// chooser runs around kube-scheduler's choice of a node for one pod.
type chooser struct {
	Options
	cycles   *gangCycles
	refusal  *lastRefusal
	upstream func(context.Context, framework.Framework, fwk.CycleState, *framework.QueuedPodInfo) (scheduler.ScheduleResult, error)
}

func (c chooser) chooseNode(
	ctx context.Context, plugins framework.Framework, cycle fwk.CycleState, pod *framework.QueuedPodInfo,
) (result scheduler.ScheduleResult, err error) {
	// After an error, kube-scheduler tries the pod again with a back-off.
	if err := c.Stale(); err != nil {
		return result, fmt.Errorf("the scheduler is degraded: %w", err)
	}
	nodes := plugins.SnapshotSharedLister().NodeInfos()
	all, _ := nodes.List() // a snapshot never fails
	gang := c.cycles.current
	if gang != nil {
		err = gang.checkMinResources(pod.Pod, all)
	} else if miss := c.refusal.repeat(ctx, plugins, cycle, pod.Pod, pod.PodSignature, all); miss != nil {
		err = miss
	}
	if err == nil {
		err = c.Tracker.AvoidHeldBind(cycle, func() (node string, err error) {
			result, err = c.upstream(ctx, plugins, cycle, pod)
			return result.SuggestedHost, err
		})
		// A gang's trial changes nodes and leaves their generations as they were.
		if miss, refused := errors.AsType[*framework.FitError](err); refused && gang == nil {
			c.refusal.remember(ctx, plugins, miss, all)
		}
	}
	miss, refused := errors.AsType[*framework.FitError](err)
	if refused {
		resolvable, _ := miss.Diagnosis.NodeToStatus.NodesForStatusCode(nodes, fwk.Unschedulable)
		c.Tracker.NoteRefusal(cycle, pod.Pod.UID, resolvable)
	}
	if gang != nil && (refused || err == nil) {
		gang.noteMember(cycle, miss)
	}
	return result, err
}
