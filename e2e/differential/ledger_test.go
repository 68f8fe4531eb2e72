package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/keelson-io/keelson/e2e/sandbox/machine"
	"github.com/keelson-io/keelson/e2e/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
)

func TestNoBoundPodIsRejectedWhateverTheTiming(t *testing.T) { compareTimelines(t, 60) }

// world is one node whose kubelet admits in any order, frees shares at any time
// after a deletion, and reports late, under a scheduler that may restart.
type world struct {
	t       *testing.T
	r       *rand.Rand
	clock   *clocktesting.FakeClock
	oracle  *machine.Machine
	limits  shapes.Limits
	kind    string
	tracker *numa.Tracker
	pods    []*simulated
	reports []func(*numa.Tracker) // the first is the one in the API
	serial  int
	bound   int
	history []string
}

type simulated struct {
	*corev1.Pod
	turn            <-chan error
	admitted, freed bool
}

func compareTimelines(t *testing.T, seeds uint64) {
	var bound int
	var plain, withInit tally
	for seed := range seeds {
		r := rand.New(rand.NewPCG(seed, 1))
		w := &world{t: t, r: r, clock: clocktesting.NewFakeClock(time.Unix(1e9, 0)), kind: pick(r, "nrt", "nrt", "cnr", "nrt without fingerprint")}
		w.oracle, w.limits = randomMachine(t, r)
		w.limits.CPUs, w.limits.MemoryGi = w.limits.CPUs/pick(r, 1, 2, 3), w.limits.MemoryGi/pick(r, 1, 3, 6)
		w.report()
		w.restart()
		for range 250 {
			pick(r, w.schedule, w.schedule, w.schedule, w.schedule, w.admit, w.admit, w.confirm, w.confirm,
				w.terminate, w.free, w.remove, w.report, w.deliver, w.deliver, w.sometimesRestart)()
			w.clock.Step(time.Duration(r.IntN(400)) * time.Millisecond)
			w.collectTurns()
			if t.Failed() {
				t.Fatalf("seed %d, %s, %+v:\n%s", seed, w.kind, w.oracle.Spec, strings.Join(w.history, "\n"))
			}
		}
		bound += w.bound
		w.settle()
		if w.holdsInitResources() {
			w.probe(&withInit, seed)
		} else {
			w.probe(&plain, seed)
		}
	}
	t.Logf("%d pods bound. Once settled, refused %d of %d that the kubelet would admit; beside init containers that hold CPUs or devices, %d of %d",
		bound, plain.refused, plain.accepted, withInit.refused, withInit.accepted)
	if bound < 5*int(seeds) || plain.refused*50 > plain.accepted {
		t.Error("the ledger is safe only because it refuses too much")
	}
}

func (w *world) note(format string, args ...any) {
	w.history = append(w.history, fmt.Sprintf(format, args...))
}

func (w *world) any(is func(*simulated) bool) *simulated {
	if matches := slices.DeleteFunc(slices.Clone(w.pods), func(p *simulated) bool { return !is(p) }); len(matches) > 0 {
		return pick(w.r, matches...)
	}
	return nil
}

func (w *world) drop(p *simulated) {
	w.pods = slices.DeleteFunc(w.pods, func(other *simulated) bool { return other == p })
}

func (w *world) schedule() {
	w.serial++
	p := &simulated{Pod: shapes.Random(w.r, fmt.Sprint("pod-", w.serial), w.limits)}
	if twin := w.any(func(*simulated) bool { return true }); twin != nil && w.r.IntN(3) == 0 {
		p.Spec = *twin.Spec.DeepCopy()
	}
	p.CreationTimestamp = metav1.NewTime(w.clock.Now())
	demand := kubelet.DemandOf(p.Pod)
	if demand != nil {
		var verdict *ledger.Verdict
		if verdict, p.turn = w.tracker.Reserve(node, p.Pod, demand); !verdict.Fits() {
			return
		}
	}
	w.note("reserve %s, held: %t", shapes.Describe(p.Pod), p.turn != nil)
	if w.pods = append(w.pods, p); p.turn == nil {
		w.bind(p)
	}
}

func (w *world) bind(p *simulated) {
	p.Spec.NodeName, p.turn = node, nil
	w.tracker.SetPod(p.DeepCopy())
	w.bound++
}

func (w *world) collectTurns() {
	for _, p := range slices.Clone(w.pods) {
		select {
		case err := <-p.turn:
			if w.note("turn of %s: %v", p.Name, err); err == nil {
				w.bind(p)
			} else {
				w.drop(p)
			}
		default:
		}
	}
}

func (w *world) admit() {
	p := w.any(func(p *simulated) bool { return p.turn == nil && !p.admitted && !p.freed })
	if p == nil {
		return
	}
	if rejection := w.oracle.Admit(w.t.Context(), p.Pod); rejection != nil {
		w.t.Errorf("the kubelet rejects %s: %v", p.Name, rejection)
	}
	p.admitted = true
	w.note("admit %s: %v", p.Name, w.oracle.Used())
}

func (w *world) confirm() {
	if p := w.any(func(p *simulated) bool { return p.admitted && !p.freed && p.Status.StartTime == nil }); p != nil {
		w.oracle.Start(p.UID)
		p.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.NewTime(w.clock.Now()))}
		w.tracker.SetPod(p.DeepCopy())
		w.note("confirm %s", p.Name)
	}
}

func (w *world) terminate() {
	if p := w.any(func(p *simulated) bool { return p.turn == nil && p.DeletionTimestamp == nil }); p != nil {
		p.DeletionTimestamp = new(metav1.NewTime(w.clock.Now()))
		w.tracker.SetPod(p.DeepCopy())
		w.note("terminate %s", p.Name)
	}
}

func (w *world) free() {
	if p := w.any(func(p *simulated) bool { return p.DeletionTimestamp != nil && !p.freed }); p != nil {
		w.oracle.Release(p.UID)
		p.freed = true
		w.note("free %s: %v", p.Name, w.oracle.Used())
	}
}

func (w *world) remove() {
	if p := w.any(func(p *simulated) bool { return p.freed }); p != nil {
		w.tracker.RemovePod(p.Pod)
		w.drop(p)
		w.note("remove %s", p.Name)
	}
}

func (w *world) report() {
	w.reports = append(w.reports, snapshot(w.t, w.oracle, w.kind))
	w.note("take a report")
}

func (w *world) deliver() {
	if len(w.reports) > 1 && w.r.IntN(2) == 0 {
		w.reports = w.reports[1:]
		w.reports[0](w.tracker)
		w.note("deliver a report, %d to come", len(w.reports)-1)
	}
}

// sometimesRestart leaves out reports that name no pods, which after a restart
// cannot be told from an older one with the same totals.
func (w *world) sometimesRestart() {
	if w.kind != "nrt without fingerprint" && w.r.IntN(8) == 0 {
		w.restart()
	}
}

func (w *world) restart() {
	w.note("restart")
	w.tracker = newTracker(w.t, w.oracle, w.clock)
	w.pods = slices.DeleteFunc(w.pods, func(p *simulated) bool { return p.turn != nil })
	w.reports[0](w.tracker)
	for _, p := range w.pods {
		w.tracker.SetPod(p.DeepCopy())
	}
	w.tracker.MarkSynced()
}

func (w *world) settle() {
	for w.any(func(p *simulated) bool { return p.Status.StartTime == nil || p.DeletionTimestamp != nil }) != nil && !w.t.Failed() {
		for _, step := range []func(){w.admit, w.confirm, w.free, w.remove, w.collectTurns} {
			step()
		}
	}
	w.report()
	w.reports[len(w.reports)-1](w.tracker)
	w.clock.Step(3 * time.Minute)
	w.tracker.Sweep()
}

func (w *world) holdsInitResources() bool {
	return w.any(func(p *simulated) bool {
		return slices.ContainsFunc(p.Spec.InitContainers, func(c corev1.Container) bool { return c.RestartPolicy == nil })
	}) != nil
}

func (w *world) probe(count *tally, seed uint64) {
	groups := fmt.Sprint(w.oracle.MemoryGroups())
	for i := 0; i < 20 && groups == fmt.Sprint(w.oracle.MemoryGroups()); i++ {
		pod := shapes.Random(w.r, fmt.Sprint("probe-", i), w.limits)
		demand := kubelet.DemandOf(pod)
		if demand == nil {
			continue
		}
		verdict, rejection := w.tracker.Fit(node, demand, ledger.Change{}), w.oracle.Admit(w.t.Context(), pod)
		w.oracle.Release(pod.UID)
		switch {
		case rejection != nil && verdict.Fits():
			w.t.Fatalf("seed %d, %s, %+v: the settled ledger accepts %s:\n%s", seed, w.kind, w.oracle.Spec, shapes.Describe(pod), strings.Join(w.history, "\n"))
		case rejection == nil && !verdict.Fits():
			count.refused++
			fallthrough
		case rejection == nil:
			count.accepted++
		}
	}
}
