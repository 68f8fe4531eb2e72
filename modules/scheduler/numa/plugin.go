// Package numa is the scheduler plugin that binds a pod only where the kubelet is sure to admit it.
//
// Tracker is given nodes, pods and topology reports. Package report parses the reports, package ledger
// works out what each node holds now, and package kubelet predicts the admission of a pod there.
// TopologyMatch is the plugin, which asks the ledger on kube-scheduler's behalf.
//
// An extension point that only asks turns a panic into an error for that one pod.
// Reserve and Unreserve change the ledger, so a panic in them ends the process.
package numa

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	// holdLimit is how long a bind waits for earlier pods. The pod is then scheduled again.
	holdLimit        = 30 * time.Second
	signatureKey     = "keelson.io/numa"
	loadSignatureKey = "keelson.io/load"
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
	fwk.PostFilterPlugin
	fwk.PreScorePlugin
	fwk.ScorePlugin
	fwk.ReservePlugin
	fwk.PreBindPlugin
	fwk.EnqueueExtensions
	fwk.SignPlugin
} = (*TopologyMatch)(nil)

// New builds the plugin of one profile. queue is the profile's framework handle.
func New(tracker *Tracker, scoring settings.ScoringStrategy, queue fwk.PodActivator) *TopologyMatch {
	return &TopologyMatch{tracker: tracker, queue: queue, score: newScoreFunc(scoring)}
}

// Name implements fwk.Plugin.
func (*TopologyMatch) Name() string { return TopologyMatchName }

// PreFilter works out the pod's demand once for all nodes.
func (p *TopologyMatch) PreFilter(
	ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo,
) (_ *fwk.PreFilterResult, status *fwk.Status) {
	defer panics.Recover(ctx, func(err error) { status = fwk.AsStatus(err) })
	demand := kubelet.DemandOf(pod)
	load := LoadOf(pod)
	poolMatters := load.usesPool() && p.tracker.hasSharedPools()
	if demand == nil && !load.reclaims() && !poolMatters && !p.tracker.anyTaints() {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	data := newCycleData(demand, load, p.tracker.NewVerdictCache())
	data.trial = p.tracker.trialOf(cycle)
	if !data.supposesDepartures() {
		p.tracker.activator.add(pod, shapeOf(demand), p.queue)
	}
	data.atOnce = wantsBindAtOnce(cycle)
	if poolMatters {
		data.nodeDemands = &sync.Map{}
	}
	cycle.Write(stateKey, data)
	return nil, nil
}

// shapeOf is empty for a pod that no node aligns.
func shapeOf(demand *kubelet.Demand) string {
	if demand == nil {
		return ""
	}
	return demand.Shape
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (p *TopologyMatch) PreFilterExtensions() fwk.PreFilterExtensions { return p }

// RemovePod supposes that a victim of preemption is gone.
func (*TopologyMatch) RemovePod(
	ctx context.Context, cycle fwk.CycleState, _ *corev1.Pod, victim fwk.PodInfo, _ fwk.NodeInfo,
) (status *fwk.Status) {
	defer panics.Recover(ctx, func(err error) { status = fwk.AsStatus(err) })
	if data := dataOf(cycle); data.demand != nil && data.trial == nil {
		data.victims[victim.GetPod().UID] = victim.GetPod()
	}
	return nil
}

// AddPod is called both for a victim that preemption spares after all, and for a nominated pod.
func (*TopologyMatch) AddPod(
	ctx context.Context, cycle fwk.CycleState, _ *corev1.Pod, other fwk.PodInfo, _ fwk.NodeInfo,
) (status *fwk.Status) {
	defer panics.Recover(ctx, func(err error) { status = fwk.AsStatus(err) })
	data := dataOf(cycle)
	pod := other.GetPod()
	switch {
	case data.trial != nil && pod.Spec.NodeName != "":
		// A trial finds its victims by comparing nodes.
	case data.victims[pod.UID] != nil:
		delete(data.victims, pod.UID)
	default:
		data.nominated = append(data.nominated, pod)
	}
	return nil
}

// Filter passes a node only if its kubelet is sure to admit the pod. It makes no API call.
func (p *TopologyMatch) Filter(
	ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, info fwk.NodeInfo,
) (status *fwk.Status) {
	defer panics.Recover(ctx, func(err error) { status = fwk.AsStatus(err) })
	node := info.Node().Name
	data := dataOf(cycle)
	if data.reasons == nil {
		// PreFilter skipped the pod.
		return nil
	}
	if err := p.tracker.CheckTaints(node, pod); err != nil {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, data.reasons.forError(err))
	}
	if data.load.reclaims() {
		if err := p.tracker.CheckReclaimed(info.Node(), pod.UID, data.load, p.tracker.loadOn(info, data)); err != nil {
			return fwk.NewStatus(fwk.Unschedulable, data.reasons.forError(err))
		}
	}
	options := data.fitOptions(info)
	demand, err := p.demandBesidePool(data, pod, info, options)
	if err != nil {
		return fwk.NewStatus(fwk.Unschedulable, data.reasons.forError(err))
	}
	if demand == nil {
		return nil
	}
	poolLimitsZones := demand != data.demand
	if poolLimitsZones {
		// The cache is for one shape only.
		options.Cache = nil
	}
	// A pod that preempts has caused the departures itself, and must not wait because of them.
	preempts := len(options.Removed) > 0 || pod.Status.NominatedNodeName == node
	options.AvoidChurn = !preempts

	verdict := p.tracker.Fit(node, demand, options)
	if verdict.Fits() && data.atOnce && p.tracker.WouldHold(node, demand) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod would have to wait for the node's earlier pods")
	}
	if verdict.Fits() {
		return nil
	}
	reason := data.reasons.forVerdict(verdict, pod)
	if verdict.Refusal != nil && len(options.Removed) == 0 {
		data.reasons.addMiss(node, verdict)
	}
	// Preempting shared_cores pods may let the pool spare a zone.
	if verdict.Unresolvable && !poolLimitsZones {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reason)
	}
	// The node as a whole has room, or an earlier filter would have refused it.
	if !data.supposesDepartures() {
		p.tracker.activator.markFragmented(pod.UID, node)
	}
	return fwk.NewStatus(fwk.Unschedulable, reason)
}

// demandBesidePool is Tracker.CheckSharedPool for Filter. It keeps the result for Score and Reserve.
func (p *TopologyMatch) demandBesidePool(
	data *cycleData, pod *corev1.Pod, info fwk.NodeInfo, options ledger.FitOptions,
) (*kubelet.Demand, error) {
	if data.nodeDemands == nil {
		return data.demand, nil
	}
	node := info.Node().Name
	demand, err := p.tracker.CheckSharedPool(PoolRequest{
		Node:    node,
		UID:     pod.UID,
		Demand:  data.demand,
		Pod:     data.load,
		Present: p.tracker.loadOn(info, data),
		Removed: options.Removed,
		Gang:    options.Gang,
	})
	supposesNothing := len(data.victims) == 0 && len(data.nominated) == 0
	if err == nil && demand != data.demand && supposesNothing {
		data.nodeDemands.Store(node, demand)
	}
	return demand, err
}

// Reserve charges the pod to the node's ledger. It checks the fit again, as the node may have changed since Filter.
func (p *TopologyMatch) Reserve(_ context.Context, cycle fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	defer ledger.ExitOnPanic()
	data := dataOf(cycle)
	if cycle.IsPodGroupSchedulingCycle() {
		if data.demand != nil {
			data.trial.place(node, pod.UID, data.demandOn(node))
		}
		return nil
	}
	if data.demand == nil {
		p.tracker.activator.remove(pod.UID)
		return nil
	}
	// The cycle's data lives until the bind, and thousands of binds may be queued.
	data.verdicts = nil
	data.reasons = nil
	data.trial = nil
	verdict, gate := p.tracker.Reserve(node, pod, data.demandOn(node))
	data.nodeDemands = nil
	if !verdict.Fits() {
		return fwk.NewStatus(fwk.Unschedulable, verdict.Explain(pod))
	}
	data.bindGate = gate
	p.tracker.activator.remove(pod.UID)
	p.tracker.reservedNodes.Store(pod.UID, node)
	return nil
}

// Unreserve gives the zones back, and has the pod tried again. kube-scheduler calls it after any failure
// from Reserve on. If the API has shown the pod bound all the same, the ledger keeps the pod.
func (p *TopologyMatch) Unreserve(_ context.Context, cycle fwk.CycleState, pod *corev1.Pod, node string) {
	defer ledger.ExitOnPanic()
	switch data := dataOf(cycle); {
	case data.demand == nil:
	case cycle.IsPodGroupSchedulingCycle():
		data.trial.takeBack(node, pod.UID)
	default:
		p.tracker.withdraw(pod, node, p.queue)
	}
}

// PreBindPreFlight skips PreBind unless the bind is held.
func (*TopologyMatch) PreBindPreFlight(
	_ context.Context, cycle fwk.CycleState, _ *corev1.Pod, _ string,
) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	if dataOf(cycle).bindGate == nil {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	return &fwk.PreBindPreFlightResult{}, nil
}

// PreBind waits while the bind is held: if the kubelet admitted the pod early, it could reject it or an earlier pod.
func (*TopologyMatch) PreBind(ctx context.Context, cycle fwk.CycleState, _ *corev1.Pod, _ string) *fwk.Status {
	gate := dataOf(cycle).bindGate
	if gate == nil {
		return nil
	}
	select {
	case err := <-gate:
		if err != nil {
			return fwk.NewStatus(fwk.Unschedulable, err.Error())
		}
		return nil
	case <-time.After(holdLimit):
		return fwk.NewStatus(fwk.Unschedulable,
			"the pod fits only after the node's earlier pods, and the kubelet has not started them")
	case <-ctx.Done():
		return fwk.AsStatus(context.Cause(ctx))
	}
}

// SignPod lets the scheduler batch pods that every node treats alike.
func (*TopologyMatch) SignPod(ctx context.Context, pod *corev1.Pod) (_ []fwk.SignFragment, status *fwk.Status) {
	defer panics.Recover(ctx, func(err error) { status = fwk.AsStatus(err) })
	return []fwk.SignFragment{
		{Key: signatureKey, Value: shapeOf(kubelet.DemandOf(pod)) + string(nodes.QoSLevel(pod))},
		{Key: loadSignatureKey, Value: fmt.Sprint(LoadOf(pod))},
		{Key: fwk.TolerationsSignerName, Value: fwk.TolerationsSigner(pod)},
	}, nil
}
