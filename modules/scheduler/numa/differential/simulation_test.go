package differential

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// simulation is one node whose kubelet admits pods in any order, frees their resources at any
// time after a deletion, and reports late. The scheduler, the kubelet and the exporter may each restart.
type simulation struct {
	t      *testing.T
	seed   uint64
	r      *rand.Rand
	clock  *clocktesting.FakeClock
	oracle *machine.Machine
	limits shapes.Limits
	kind   reportKind
	// nfd is nil unless that is the kind of report.
	nfd     *machine.NFD
	tracker *numa.Tracker
	pods    []*simulatedPod
	// reports[0] is the report in the API. The others have been taken, and are on their way.
	reports []func(*numa.Tracker)
	serial  int
	counts  timelineCounts
	history []string
}

type simulatedPod struct {
	*corev1.Pod
	// gate is set while the ledger holds the pod's bind.
	gate            <-chan error
	admitted, freed bool
	// overtaken says that another pod's deletion began between this one's bind and its admission.
	overtaken bool
}

func newSimulation(t *testing.T, seed uint64, kinds []reportKind) *simulation {
	r := rand.New(rand.NewPCG(seed, 1))
	s := &simulation{t: t, seed: seed, r: r, clock: clocktesting.NewFakeClock(time.Unix(1e9, 0))}
	s.kind = pick(r, kinds...)
	s.oracle, s.limits = randomMachine(t, r)
	s.limits.CPUs /= pick(r, 1, 2, 3)
	s.limits.MemoryGi /= pick(r, 1, 3, 6)
	s.startExporter()
	s.restart()
	return s
}

// run takes 250 random steps, lets the node settle, and tries some more pods on it.
func (s *simulation) run() {
	steps := []func(){
		s.schedule, s.schedule, s.schedule, s.schedule, s.admit, s.admit, s.start, s.start,
		s.terminate, s.free, s.remove, s.takeReport, s.deliverReport, s.deliverReport, s.sometimesRestart,
		s.sometimesDisturb,
	}
	for range 250 {
		pick(s.r, steps...)()
		s.clock.Step(time.Duration(s.r.IntN(400)) * time.Millisecond)
		s.pollHeldBinds()
		if s.counts.ended() {
			return
		}
	}
	s.settle()
	switch {
	case s.counts.ended():
	case s.reportIsStale():
		// What is refused then depends on how far the report is from the truth, and not on the ledger.
	case s.randomPod(hasPlainInitContainer) != nil:
		s.counts.besideInit = s.probe()
	default:
		s.counts.plain = s.probe()
	}
}

func hasPlainInitContainer(p *simulatedPod) bool {
	return slices.ContainsFunc(p.Spec.InitContainers, func(c corev1.Container) bool { return c.RestartPolicy == nil })
}

func (s *simulation) logf(format string, args ...any) {
	s.history = append(s.history, fmt.Sprintf(format, args...))
}

// randomPod returns nil if no pod matches.
func (s *simulation) randomPod(match func(*simulatedPod) bool) *simulatedPod {
	matches := slices.DeleteFunc(slices.Clone(s.pods), func(p *simulatedPod) bool { return !match(p) })
	if len(matches) == 0 {
		return nil
	}
	return pick(s.r, matches...)
}

func (s *simulation) drop(p *simulatedPod) {
	s.pods = slices.DeleteFunc(s.pods, func(other *simulatedPod) bool { return other == p })
}

func (s *simulation) schedule() {
	s.serial++
	p := &simulatedPod{Pod: shapes.Random(s.r, fmt.Sprint("pod-", s.serial), s.limits)}
	twin := s.randomPod(func(*simulatedPod) bool { return true })
	if twin != nil && s.r.IntN(3) == 0 {
		p.Spec = *twin.Spec.DeepCopy()
	}
	p.CreationTimestamp = metav1.NewTime(s.clock.Now())
	if !s.nodeHasDevicesFor(p.Pod) {
		return
	}
	if demand := kubelet.DemandOf(p.Pod); demand != nil {
		verdict, gate := s.tracker.Reserve(node, p.Pod, demand)
		if !verdict.Fits() {
			return
		}
		p.gate = gate
	}
	s.logf("reserve %s, held: %t", shapes.Describe(p.Pod), p.gate != nil)
	s.pods = append(s.pods, p)
	if p.gate == nil {
		s.bind(p)
	}
}

func (s *simulation) bind(p *simulatedPod) {
	p.Spec.NodeName = node
	p.gate = nil
	s.tracker.SetPod(p.DeepCopy())
	s.counts.bound++
}

func (s *simulation) pollHeldBinds() {
	for _, p := range slices.Clone(s.pods) {
		select {
		case err := <-p.gate:
			s.logf("the hold of %s ends: %v", p.Name, err)
			if err != nil {
				s.drop(p)
				continue
			}
			s.counts.held++
			s.bind(p)
		default:
		}
	}
}

func (s *simulation) admit() {
	p := s.randomPod(func(p *simulatedPod) bool { return p.gate == nil && !p.admitted && !p.freed })
	if p == nil {
		return
	}
	if rejection := s.oracle.Admit(s.t.Context(), p.Pod); rejection != nil {
		s.logf("the kubelet rejects %s: %v", p.Name, rejection)
		// No scheduler can foresee a deletion, and room that opens can draw a pod's first container to another zone.
		// Only an exact report lets keelson allow for that on every busy node.
		alignedSeparately := s.oracle.Scope == "container" && len(p.Spec.InitContainers)+len(p.Spec.Containers) > 1
		if p.overtaken && alignedSeparately && s.kind != ownReporter {
			s.counts.overtaken++
		} else {
			s.counts.rejected++
		}
		return
	}
	p.admitted = true
	s.logf("admit %s: %v", p.Name, s.oracle.Used())
	s.takeHalfDoneReports(p)
}

func (s *simulation) start() {
	p := s.randomPod(func(p *simulatedPod) bool { return p.admitted && !p.freed && p.Status.StartTime == nil })
	if p == nil {
		return
	}
	s.oracle.Start(p.UID)
	s.markStarted(p)
}

func (s *simulation) markStarted(p *simulatedPod) {
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.NewTime(s.clock.Now()))}
	s.tracker.SetPod(p.DeepCopy())
	s.logf("start %s", p.Name)
}

func (s *simulation) terminate() {
	p := s.randomPod(func(p *simulatedPod) bool { return p.gate == nil && p.DeletionTimestamp == nil })
	if p == nil {
		return
	}
	p.DeletionTimestamp = new(metav1.NewTime(s.clock.Now()))
	for _, other := range s.pods {
		other.overtaken = other.overtaken || (other.gate == nil && !other.admitted)
	}
	s.tracker.SetPod(p.DeepCopy())
	s.logf("terminate %s", p.Name)
}

func (s *simulation) free() {
	p := s.randomPod(func(p *simulatedPod) bool { return p.DeletionTimestamp != nil && !p.freed })
	if p == nil {
		return
	}
	s.oracle.Release(p.UID)
	p.freed = true
	s.logf("free %s: %v", p.Name, s.oracle.Used())
}

func (s *simulation) remove() {
	p := s.randomPod(func(p *simulatedPod) bool { return p.freed })
	if p == nil {
		return
	}
	s.tracker.RemovePod(p.Pod)
	s.drop(p)
	s.logf("remove %s", p.Name)
}

// sometimesRestart never restarts under reports that name no pods. After a restart, such
// a report cannot be told from an older one with the same totals.
func (s *simulation) sometimesRestart() {
	if s.kind != nrtWithoutFingerprint && s.r.IntN(8) == 0 {
		s.restart()
	}
}

func (s *simulation) restart() {
	s.logf("restart")
	s.tracker = newTracker(s.t, s.oracle, s.kind, s.clock)
	s.pods = slices.DeleteFunc(s.pods, func(p *simulatedPod) bool { return p.gate != nil })
	s.tracker.SetNode(s.node())
	s.reports[0](s.tracker)
	for _, p := range s.pods {
		s.tracker.SetPod(p.DeepCopy())
	}
	s.tracker.MarkSynced()
}

// settle lets every pod start or go, delivers a current report, and lets three minutes pass.
func (s *simulation) settle() {
	unsettled := func(p *simulatedPod) bool { return p.Status.StartTime == nil || p.DeletionTimestamp != nil }
	for s.randomPod(unsettled) != nil && !s.counts.ended() {
		s.admit()
		s.start()
		s.free()
		s.remove()
		s.pollHeldBinds()
	}
	s.takeReport()
	s.reports[len(s.reports)-1](s.tracker)
	s.clock.Step(3 * time.Minute)
	s.tracker.Sweep()
}

// probe asks both the ledger and the kubelet about 20 random pods. It stops early if a pod
// that the kubelet tried has changed its memory groups or their split, because the ledger cannot know that.
func (s *simulation) probe() (counts verdictCounts) {
	groups, used := s.oracle.MemoryGroups(), s.oracle.Used()
	asReported := func() bool {
		return reflect.DeepEqual(groups, s.oracle.MemoryGroups()) && reflect.DeepEqual(used, s.oracle.Used())
	}
	for i := 0; i < 20 && asReported(); i++ {
		pod := shapes.Random(s.r, fmt.Sprint("probe-", i), s.limits)
		demand := kubelet.DemandOf(pod)
		if demand == nil || !s.nodeHasDevicesFor(pod) {
			continue
		}
		pod.CreationTimestamp = metav1.NewTime(s.clock.Now())
		verdict := s.tracker.Fit(node, demand, ledger.FitOptions{})
		fits := verdict.Fits()
		rejection := s.oracle.Admit(s.t.Context(), pod)
		admitted := rejection == nil
		s.oracle.Start(pod.UID)
		safe := admitted && len(s.crowdedOut(s.oracle.RehearseRestart)) == 0
		s.oracle.Release(pod.UID)
		safe = safe && (fits || s.admitsAfterRestart(pod))
		if fits && !admitted {
			s.counts.rejected++
			s.logf("the settled ledger accepts %s, and the kubelet rejects it: %v, with %v used and the groups %v",
				shapes.Describe(pod), rejection, s.oracle.Used(), groups)
			break
		}
		if safe {
			counts.admitted++
		}
		if safe && !fits {
			counts.add(s.judgeRefusal(pod, verdict))
		}
	}
	return counts
}

func (s *simulation) judgeRefusal(pod *corev1.Pod, verdict *ledger.Verdict) verdictCounts {
	counts := verdictCounts{refused: 1}
	risk := noRisk
	// The search is slow, and other reports make for far more refusals.
	if s.kind == ownReporter {
		risk = s.riskOf(pod)
	}
	if risk != noRisk {
		counts.risky = 1
	}
	if *refusalsFlag {
		s.t.Logf("seed %d, under %s at %s scope, with the risk %q, %s is refused: %s",
			s.seed, s.oracle.Policy, s.oracle.Scope, risk, shapes.Describe(pod), verdict.Explain(pod))
		s.t.Logf("the machine is %+v, uses %v, and has the memory groups %v", s.oracle.Spec, s.oracle.Used(), s.oracle.MemoryGroups())
	}
	return counts
}
