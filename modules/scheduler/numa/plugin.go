// Package numa is the scheduler plugin that binds a pod only where the kubelet
// is sure to admit it.
package numa

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/panics"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// TopologyMatchName is the plugin's name in a profile.
const TopologyMatchName = "NodeResourceTopology"

const (
	stateKey fwk.StateKey = TopologyMatchName
	// holdLimit is how long a bind waits for earlier pods before it tries elsewhere.
	holdLimit    = 30 * time.Second
	signatureKey = "keelson.io/numa"
)

// TopologyMatch filters, scores and reserves by NUMA zone.
type TopologyMatch struct {
	tracker *Tracker
	queue   fwk.PodActivator
	score   NUMAScoreFunc
}

var _ interface {
	fwk.PreFilterPlugin
	fwk.PreFilterExtensions
	fwk.FilterPlugin
	fwk.PreScorePlugin
	fwk.ScorePlugin
	fwk.ReservePlugin
	fwk.PreBindPlugin
	fwk.EnqueueExtensions
	fwk.SignPlugin
} = (*TopologyMatch)(nil)

// New builds the plugin of one profile. queue is the profile's framework handle.
func New(tracker *Tracker, scoring settings.ScoringStrategy, queue fwk.PodActivator) *TopologyMatch {
	return &TopologyMatch{tracker: tracker, queue: queue, score: scoreFunc(scoring)}
}

// Name implements fwk.Plugin.
func (*TopologyMatch) Name() string { return TopologyMatchName }

// state belongs to one pod's attempt.
type state struct {
	demand *kubelet.Demand // nil if only taints matter
	memo   *ledger.Memo
	// removed and added are what preemption and nomination suppose of the node.
	removed map[types.UID]*corev1.Pod
	added   []*corev1.Pod
	turn    <-chan error
}

func (s *state) Clone() fwk.StateData {
	return &state{demand: s.demand, memo: s.memo, removed: maps.Clone(s.removed), added: slices.Clone(s.added)}
}

// stateOf is empty if PreFilter found nothing to do.
func stateOf(cycle fwk.CycleState) *state {
	if data, err := cycle.Read(stateKey); err == nil {
		return data.(*state)
	}
	return &state{}
}

func (s *state) change(node string) ledger.Change {
	change := ledger.Change{Memo: s.memo}
	for _, pod := range s.removed {
		if pod.Spec.NodeName == node {
			change.Removed = append(change.Removed, pod)
		}
	}
	for _, pod := range s.added {
		if demand := kubelet.DemandOf(pod); demand != nil {
			change.Added = append(change.Added, demand)
		}
	}
	return change
}

// PreFilter works out the pod's demand once.
func (p *TopologyMatch) PreFilter(_ context.Context, cycle fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if _, reserved := p.tracker.reserved.Load(pod.UID); reserved {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "its last bind may have gone through")
	}
	demand := kubelet.DemandOf(pod)
	if demand == nil && !p.tracker.anyTaints() {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	p.tracker.waiting.enter(pod, shapeOf(demand), p.queue)
	cycle.Write(stateKey, &state{demand: demand, memo: p.tracker.NewMemo(), removed: map[types.UID]*corev1.Pod{}})
	return nil, nil
}

func shapeOf(demand *kubelet.Demand) string {
	if demand == nil {
		return ""
	}
	return demand.Key
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (p *TopologyMatch) PreFilterExtensions() fwk.PreFilterExtensions { return p }

// RemovePod supposes that a victim is gone.
func (*TopologyMatch) RemovePod(_ context.Context, cycle fwk.CycleState, _ *corev1.Pod, victim fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	if s := stateOf(cycle); s.demand != nil {
		s.removed[victim.GetPod().UID] = victim.GetPod()
	}
	return nil
}

// AddPod reprieves a victim, or supposes that a nominated pod comes first.
func (*TopologyMatch) AddPod(_ context.Context, cycle fwk.CycleState, _ *corev1.Pod, other fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	if s, pod := stateOf(cycle), other.GetPod(); s.removed[pod.UID] != nil {
		delete(s.removed, pod.UID)
	} else {
		s.added = append(s.added, pod)
	}
	return nil
}

// Filter makes no API call.
func (p *TopologyMatch) Filter(_ context.Context, cycle fwk.CycleState, pod *corev1.Pod, info fwk.NodeInfo) *fwk.Status {
	s, node := stateOf(cycle), info.Node().Name
	if taint := p.tracker.Repels(node, pod); taint != "" {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, taint)
	}
	if s.demand == nil {
		return nil
	}
	// A preemptor has caused the departures itself.
	change := s.change(node)
	change.Wary = len(change.Removed) == 0 && pod.Status.NominatedNodeName != node
	switch v := p.tracker.Fit(node, s.demand, change); {
	case v.Fits():
		return nil
	case v.Hopeless:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, v.Explain(pod))
	default:
		// The node's totals suffice, or an earlier filter would have refused it.
		if len(s.removed) == 0 {
			p.tracker.waiting.mark(pod.UID, func(w *waiter) { w.fragmented = true })
		}
		return fwk.NewStatus(fwk.Unschedulable, v.Explain(pod))
	}
}

// Reserve charges the pod's zones. It judges again, as the node may have changed.
func (p *TopologyMatch) Reserve(ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, node string) (status *fwk.Status) {
	defer panics.Recover(ctx, func(cause error) { status = fwk.AsStatus(cause) })
	s := stateOf(cycle)
	if s.demand == nil {
		p.tracker.waiting.leave(pod.UID)
		return nil
	}
	// The state lives until the bind, and thousands may be queued.
	s.memo = nil
	var v *ledger.Verdict
	if v, s.turn = p.tracker.Reserve(node, pod, s.demand); !v.Fits() {
		return fwk.NewStatus(fwk.Unschedulable, v.Explain(pod))
	}
	p.tracker.waiting.leave(pod.UID)
	p.tracker.reserved.Store(pod.UID, node)
	return nil
}

// Unreserve gives the zones back, and has the pod tried again.
func (p *TopologyMatch) Unreserve(_ context.Context, cycle fwk.CycleState, pod *corev1.Pod, node string) {
	if s := stateOf(cycle); s.demand != nil {
		p.tracker.withdraw(pod, node, p.queue)
	}
}

// PreBindPreFlight skips PreBind unless the bind has to wait.
func (*TopologyMatch) PreBindPreFlight(_ context.Context, cycle fwk.CycleState, _ *corev1.Pod, _ string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	if stateOf(cycle).turn == nil {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	return &fwk.PreBindPreFlightResult{}, nil
}

// PreBind holds a pod that is safe only if the kubelet admits it after the others.
func (*TopologyMatch) PreBind(ctx context.Context, cycle fwk.CycleState, _ *corev1.Pod, _ string) *fwk.Status {
	turn := stateOf(cycle).turn
	if turn == nil {
		return nil
	}
	select {
	case err := <-turn:
		if err != nil {
			return fwk.NewStatus(fwk.Unschedulable, err.Error())
		}
		return nil
	case <-time.After(holdLimit):
		return fwk.NewStatus(fwk.Unschedulable, "the pod fits only after the node's earlier pods, and the kubelet has not started them")
	case <-ctx.Done():
		return fwk.AsStatus(context.Cause(ctx))
	}
}

// SignPod lets the scheduler batch pods that every node treats alike.
func (*TopologyMatch) SignPod(_ context.Context, pod *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{
		{Key: signatureKey, Value: shapeOf(kubelet.DemandOf(pod)) + string(nodes.QoSLevel(pod))},
		{Key: fwk.TolerationsSignerName, Value: fwk.TolerationsSigner(pod)},
	}, nil
}
