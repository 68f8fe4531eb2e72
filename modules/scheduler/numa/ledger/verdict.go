package ledger

import (
	"errors"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// These are the values of Verdict.Blocked, along with the reason
// that ClearReport was given, and the errors of Machine.CheckSupported.
var (
	errLookupPending = errors.New("what became of a pod on the node is not known yet")
	errBackingOff    = errors.New("the node's kubelet rejected a pod a moment ago that asked for the same")
	errUnmatched     = errors.New("the node's topology report does not match its pods yet")
	errContradiction = errors.New("the node's topology report contradicts its pods")
	errTooManyHeld   = errors.New("too many pods already wait for the node's kubelet")
	errNominated     = errors.New("the pod would take the NUMA zone that a nominated pod waits for")
)

// Verdict says whether a pod of some shape can be bound to a node next. It is shared, so do not change it.
type Verdict struct {
	// Refusal is set if the kubelet may reject the pod.
	Refusal *kubelet.Refusal
	// Blocked is set if the node does not take the pod for any other reason.
	Blocked error
	// Unresolvable says that preempting pods would not help.
	Unresolvable bool
	// Machine and Choices are for scoring. Choices has the steps of each way in which the pod may be placed.
	Machine *kubelet.Machine
	Choices [][]kubelet.Step

	// inDoubt says that the pod is refused although the kubelet may admit it.
	inDoubt bool
	// holdsWithAnyLess is set once the pod is known to fit however much of the usage is freed. It saves other nodes that check.
	holdsWithAnyLess atomic.Bool
}

// Fits reports whether the kubelet is sure to admit the pod.
func (v *Verdict) Fits() bool { return v.Refusal == nil && v.Blocked == nil }

// Explain says why a pod does not fit. Call it only if Fits is false.
func (v *Verdict) Explain(pod *corev1.Pod) string {
	if v.Refusal != nil {
		return v.Refusal.Explain(pod)
	}
	return v.Blocked.Error()
}

func blocked(reason error) *Verdict { return &Verdict{Blocked: reason, Unresolvable: true} }

// FitOptions changes the question that Fit answers.
type FitOptions struct {
	// Removed pods are supposed to be gone, as the victims of a preemption would be.
	Removed []*corev1.Pod
	// Gang has the members of the pod's gang that are supposed to come to the node before it.
	Gang []*kubelet.Demand
	// Nominated pods are supposed to need their place on the node too.
	Nominated []*kubelet.Demand
	// AvoidChurn also refuses a pod that another pod's departure could get rejected, unless the node is quiet.
	AvoidChurn bool
	// Cache may be nil. It must be used for one shape of pod only.
	Cache *VerdictCache
}

// Fit says whether a pod fits a node. If it does not, NewlyFittingShapes will name its shape once it does.
func (l *Ledger) Fit(name string, demand *kubelet.Demand, options FitOptions) *Verdict {
	n := l.lockNode(name)
	defer n.mu.Unlock()
	// NewVerdictCache has read the clock for this scheduling cycle, so its many nodes need not.
	now := timestamp(l.latest.Load())
	if options.Cache == nil {
		now = l.now()
	}
	s := scenario{removed: options.Removed, held: n.held, gang: options.Gang, added: options.Nominated}
	v := n.verdict(demand, s, options.Cache, now)
	var churnedUnder *forecast
	if v.Fits() && options.AvoidChurn && now < n.churnUntil() && n.departureEndangers(demand, s, v) {
		v = blocked(errChurn)
		churnedUnder = n.cachedForecast
	}
	// No event marks the end of churn, so even the member of a gang has to be woken then.
	if churnedUnder != nil || (!v.Fits() && len(options.Removed) == 0 && len(options.Gang) == 0) {
		n.refused.add(l.shapes.number(demand), churnedUnder)
		if v.Refusal == nil || len(options.Nominated) > 0 {
			n.refused.allUnder = nil
		}
	}
	return v
}

// verdict first looks for a reason why the node takes no aligned pod, and then asks the model. cache may be nil.
func (n *node) verdict(demand *kubelet.Demand, s scenario, cache *VerdictCache, now timestamp) *Verdict {
	n.refresh(now)
	if n.report != nil {
		if err := n.report.Machine.CheckSupported(demand); err != nil {
			return blocked(err)
		}
	}
	switch {
	case n.report == nil && n.noReport != nil:
		return blocked(n.noReport)
	case n.report == nil || !n.report.Machine.Aligns(demand):
		return &Verdict{}
	case n.pendingLookups > 0:
		return blocked(errLookupPending)
	case n.backingOff(demand.Shape, now):
		return blocked(errBackingOff)
	case !n.interpreted():
		return blocked(errUnmatched)
	case len(s.held) >= maxHeld && !s.reserving:
		return blocked(errTooManyHeld)
	case n.displacesNominated(demand, s):
		return &Verdict{Blocked: errNominated}
	case n.isActual(s):
		return n.checkActual(demand, s, cache, now)
	default:
		return n.check(demand, s)
	}
}

// checkActual is for the node as it is, on which a refusal can get a closer look.
func (n *node) checkActual(demand *kubelet.Demand, s scenario, cache *VerdictCache, now timestamp) *Verdict {
	f := n.actualForecast()
	v := n.checkWithCaches(f, demand, s, cache)
	if v.inDoubt && n.report.exact() {
		return n.rehearse(f, demand, v, now)
	}
	return v
}

// checkWithCaches first looks for the verdict of a node in the same state, and then for an earlier refusal by this node.
func (n *node) checkWithCaches(f *forecast, demand *kubelet.Demand, s scenario, cache *VerdictCache) *Verdict {
	if v := cache.get(f.key); v != nil {
		return v
	}
	v := f.refusals[demand.Shape]
	if v == nil {
		v = n.check(demand, s)
		if !v.Fits() {
			f.refusals.put(demand, v)
		}
	}
	cache.put(f.key, v)
	return v
}

// check asks the model about each usage that the pod may find. The pod fits only if it is admitted in all of them.
func (n *node) check(demand *kubelet.Demand, s scenario) *Verdict {
	m := n.report.Machine
	v := &Verdict{Machine: m}
	effortLeft := effortLimit
	o := n.outlook(s)
	for _, used := range o.usages {
		prediction := m.Check(used, demand)
		effortLeft -= prediction.Effort
		if effortLeft < 0 {
			return &Verdict{Refusal: kubelet.TooManyCases(), inDoubt: true}
		}
		if prediction.Refusal != nil {
			failsOnEmptyNode := m.Check(kubelet.Usage{}, demand).Refusal != nil
			mayBeAdmitted := len(prediction.Choices) > 0 || prediction.Incomplete
			return &Verdict{Refusal: prediction.Refusal, Unresolvable: failsOnEmptyNode, inDoubt: mayBeAdmitted}
		}
		refusal, effort := m.CheckRestart(used, o.regrants, demand, n.report.exact())
		effortLeft -= effort
		if refusal != nil {
			return &Verdict{Refusal: refusal, inDoubt: true}
		}
		v.Choices = append(v.Choices, prediction.Choices...)
	}
	if len(v.Choices) == 0 {
		return &Verdict{Blocked: errContradiction, Unresolvable: len(s.removed) == 0}
	}
	return v
}

// displacesNominated reports whether a pod would take the zones that a nominated pod waits for.
// The pod is admitted first, because a nominated pod is bound only when its victims have gone.
func (n *node) displacesNominated(demand *kubelet.Demand, s scenario) bool {
	for i, nominated := range s.added {
		if !n.report.Machine.Aligns(nominated) {
			continue
		}
		withoutPod := scenario{removed: s.removed, terminatingGone: true, held: s.held, gang: s.gang, added: s.added[:i]}
		if !n.check(nominated, withoutPod).Fits() {
			continue
		}
		withPod := withoutPod
		withPod.added = slices.Concat([]*kubelet.Demand{demand}, s.added[:i])
		if !n.check(nominated, withPod).Fits() {
			return true
		}
	}
	return false
}
