package kubescheduler

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// Attempt is one pod on a Simulator's nodes. It goes out of date if a pod is added or removed that the pod's constraints refer to.
type Attempt struct {
	// Refusal is set if the pod is refused whatever the node.
	Refusal *fwk.Status

	simulator *Simulator
	plugins   framework.Framework
	pod       *corev1.Pod
	cycle     *framework.CycleState
	// only is the nodes that the pod names, and onlyBy is the plugins that say so.
	only   *fwk.PreFilterResult
	onlyBy sets.Set[string]
}

// newAttempt takes the first profile for a pod that asks for another scheduler.
func (s *Simulator) newAttempt(pod *corev1.Pod) *Attempt {
	plugins := s.scheduler.Profiles[pod.Spec.SchedulerName]
	if plugins == nil {
		plugins = s.scheduler.Profiles[*s.world.Profiles.versioned.Profiles[0].SchedulerName]
	}
	unbound := *pod
	unbound.Spec.NodeName = ""
	cycle := framework.NewCycleState()
	cycle.SetPodGroupSchedulingCycle(s.trial)
	return &Attempt{simulator: s, plugins: plugins, pod: &unbound, cycle: cycle}
}

// Try runs the steps that come before any node is looked at.
func (s *Simulator) Try(ctx context.Context, pod *corev1.Pod) *Attempt {
	a := s.newAttempt(pod)
	for _, gate := range a.plugins.PreEnqueuePlugins() {
		// The gang registry has the reasons of the first, and the second only paces a preemption.
		if gate.Name() == names.GangScheduling || gate.Name() == names.DefaultPreemption {
			continue
		}
		if status := gate.PreEnqueue(ctx, a.pod); !status.IsSuccess() {
			a.Refusal = status.WithPlugin(gate.Name())
			return a
		}
	}
	var status *fwk.Status
	a.only, status, a.onlyBy = a.plugins.RunPreFilterPlugins(ctx, a.cycle, a.pod)
	if !status.IsSuccess() {
		a.Refusal = status
	}
	numa.GiveFullReasons(a.cycle)
	return a
}

// IgnoreZones makes the attempt go by the nodes' totals, as the default scheduler does.
func (a *Attempt) IgnoreZones() {
	a.cycle.SetSkipFilterPlugins(a.cycle.GetSkipFilterPlugins().Union(sets.New(numa.TopologyMatchName)))
}

// On runs the filters. The status of a refusal names its plugin.
func (a *Attempt) On(ctx context.Context, node fwk.NodeInfo) *fwk.Status {
	name := node.Node().Name
	switch {
	case a.Refusal != nil:
		return a.Refusal
	case !a.only.AllNodes() && !a.only.NodeNames.Has(name):
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod is tied to other nodes").WithPlugin(sets.List(a.onlyBy)[0])
	default:
		return a.plugins.RunFilterPluginsWithNominatedPods(ctx, a.cycle, a.pod, node)
	}
}

// IsOversized is for a pod that On has refused on every node. resolvable has those where it gave the code Unschedulable.
func (a *Attempt) IsOversized(resolvable []fwk.NodeInfo) bool {
	a.simulator.world.Tracker.NoteRefusal(a.cycle, a.pod.UID, resolvable)
	return slices.Contains(numa.Notes(a.cycle, a.pod), numa.OversizedNote)
}

// Add supposes that a copy of the pod is on a node that On has passed. Call each undo before that of any earlier Add.
func (a *Attempt) Add(ctx context.Context, node string) (undo func()) {
	added := *a.pod
	added.UID = uuid.NewUUID()
	added.Spec.NodeName = node
	info, _ := framework.NewPodInfo(&added)  // kube-scheduler too overlooks an affinity that does not parse
	_ = a.simulator.snapshot.AssumePod(info) // it fails only for a pod with no UID
	a.plugins.RunReservePluginsReserve(ctx, a.cycle, &added, node)
	return func() {
		a.plugins.RunReservePluginsUnreserve(ctx, a.cycle, &added, node)
		_ = a.simulator.snapshot.ForgetPod(klog.FromContext(ctx), &added)
	}
}

// CountOn counts the copies of the pod that fit a node together, up to a limit. It adds none.
// It is right only for a pod whose constraints do not refer to other pods.
func (a *Attempt) CountOn(ctx context.Context, node fwk.NodeInfo, limit int) (count int) {
	name := node.Node().Name
	filling := node.Snapshot()
	info, _ := framework.NewPodInfo(a.pod)
	for ; count < limit && a.On(ctx, filling).IsSuccess(); count++ {
		filling.AddPodInfo(info)
		a.plugins.RunReservePluginsReserve(ctx, a.cycle, a.pod, name)
	}
	a.plugins.RunReservePluginsUnreserve(ctx, a.cycle, a.pod, name)
	return count
}

// Place adds the pod to the node that the scheduler would choose. If there is none, node is empty and why is the scheduler's message.
func (s *Simulator) Place(ctx context.Context, pod *corev1.Pod) (node, why string, undo func(), _ error) {
	a := s.newAttempt(pod)
	info, _ := framework.NewPodInfo(a.pod)
	signature := a.plugins.SignPod(ctx, a.pod)
	result, err := s.scheduler.SchedulePod(ctx, a.plugins, a.cycle, &framework.QueuedPodInfo{PodInfo: info, PodSignature: signature})
	if miss, refused := errors.AsType[*framework.FitError](err); refused {
		return "", miss.Error(), func() {}, nil
	}
	if err != nil {
		return "", "", func() {}, err
	}
	return result.SuggestedHost, "", a.Add(ctx, result.SuggestedHost), nil
}

// LargestFirst is the order in which the members of a gang are tried.
func LargestFirst(pods []*corev1.Pod) []*corev1.Pod {
	infos := make([]*framework.PodInfo, len(pods))
	for i, pod := range pods {
		infos[i] = &framework.PodInfo{Pod: pod}
	}
	slices.SortFunc(infos, largestFirst)
	sorted := make([]*corev1.Pod, len(pods))
	for i, info := range infos {
		sorted[i] = info.Pod
	}
	return sorted
}
