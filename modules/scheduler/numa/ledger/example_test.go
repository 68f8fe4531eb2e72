package ledger

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// TestTheWorkedExample follows the example in docs/design/numa.md, step by step.
func TestTheWorkedExample(t *testing.T) {
	l := newTestLedger()
	l.MarkSynced()
	publish := func(report *Report, pods ...*corev1.Pod) {
		var listed []types.NamespacedName
		for _, pod := range pods {
			listed = append(listed, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
		}
		report.Fingerprint = Fingerprint(listed)
		l.SetReport(testNode, report)
	}
	bind := func(pod *corev1.Pod) {
		pod.Spec.NodeName = testNode
		l.SetPod(pod)
	}
	start := func(pod *corev1.Pod) {
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &metav1.Time{}}
		l.SetPod(pod)
	}
	reserve := func(pod *corev1.Pod, wantHeld bool) <-chan error {
		t.Helper()
		verdict, gate := l.Reserve(testNode, pod, kubelet.DemandOf(pod))
		if !verdict.Fits() {
			t.Fatalf("%s is refused: %s", pod.Name, verdict.Explain(pod))
		}
		if held := gate != nil; held != wantHeld {
			t.Fatalf("the bind of %s is held: %t, want %t", pod.Name, held, wantHeld)
		}
		return gate
	}
	expectFree := func(step string, want ...string) {
		t.Helper()
		n := l.nodes[testNode]
		var got []string
		for _, used := range n.outlook(scenario{held: n.held}).usages {
			got = append(got, describeFree(n.report.Machine, used))
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("free CPUs after %s (-want +got):\n%s", step, diff)
		}
	}
	old := shapes.Pod("old", "2")
	a := shapes.Pod("a", "6")
	b := shapes.Pod("b", "4")
	c := shapes.Pod("c", "4")
	d := shapes.Pod("d", "6")
	e := shapes.Pod("e", "4")

	old.Spec.NodeName = testNode
	start(old)
	publish(reportOf(6, 8), old)
	expectFree("step 1", "6, 8")

	reserve(a, false)
	bind(a)
	expectFree("step 2", "0, 8")

	reserve(b, false)
	bind(b)
	expectFree("step 3", "0, 4", "2, 2")

	start(a)
	start(b)
	verdict := l.Fit(testNode, kubelet.DemandOf(c), FitOptions{})
	const why = "cannot align container c0: it needs 4 cpu (zone 0 has 2, zone 1 has 2 free)"
	if verdict.Fits() || verdict.Explain(c) != why {
		t.Fatalf("in step 4, c gets %+v, want the refusal %q", verdict, why)
	}

	publish(reportOf(0, 4), old, a, b)
	expectFree("the report of step 5", "0, 4")
	if fitting := l.NewlyFittingShapes(); len(fitting) != 1 {
		t.Fatalf("in step 5, the shapes that newly fit are %v, want that of c", fitting)
	}
	reserve(c, false)
	bind(c)
	start(c)
	expectFree("step 5", "0, 0")

	for _, pod := range []*corev1.Pod{a, b} {
		pod.DeletionTimestamp = &metav1.Time{}
		l.RemovePod(pod)
	}
	expectFree("step 6", "6, 4")

	reserve(d, false)
	bind(d)
	gate := reserve(e, true)
	expectFree("step 7", "0, 0")

	start(d)
	select {
	case err := <-gate:
		if err != nil {
			t.Errorf("in step 8, the bind of e is cancelled: %v", err)
		}
	default:
		t.Error("in step 8, the bind of e is still held")
	}
}
