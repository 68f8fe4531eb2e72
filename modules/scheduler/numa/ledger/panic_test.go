package ledger

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

type breakableClock struct {
	clock.RealClock
	broken bool
}

func (c *breakableClock) Now() time.Time {
	if c.broken {
		panic("the clock is broken")
	}
	return c.RealClock.Now()
}

func recovered(call func()) (cause any) {
	defer func() { cause = recover() }()
	call()
	return nil
}

func TestAPanicDuringAChangeEndsTheProcessEvenIfTheCallerRecovers(t *testing.T) {
	const childVariable = "KEELSON_TEST_PANIC_IN"
	pod := shapes.Pod("pod", "1")
	pod.Spec.NodeName = testNode
	withBrokenClock := func() *Ledger {
		clk := &breakableClock{}
		l := New(clk)
		l.SetReport(testNode, reportOf(8))
		clk.broken = true
		return l
	}
	changes := map[string]func(){
		"SetPod":  func() { withBrokenClock().SetPod(pod) },
		"Reserve": func() { withBrokenClock().Reserve(testNode, pod, kubelet.DemandOf(pod)) },
		"Sweep":   func() { withBrokenClock().Sweep() },
		"a Fit that interprets a report": func() {
			// The usage is of a smaller machine, so reading it goes out of range.
			report := reportOf(8, 8)
			report.Used = reportOf(8).Used
			l := newTestLedger()
			l.SetReport(testNode, report)
			l.Fit(testNode, kubelet.DemandOf(pod), FitOptions{})
		},
	}
	if name := os.Getenv(childVariable); name != "" {
		recovered(changes[name])
		return
	}

	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	only := "-test.run=^" + t.Name() + "$"
	for name := range changes {
		t.Run(name, func(t *testing.T) {
			child := exec.CommandContext(t.Context(), self, only)
			child.Env = append(os.Environ(), childVariable+"="+name)
			output, err := child.CombinedOutput()
			if err == nil || !strings.Contains(string(output), "panic: the NUMA ledger may be wrong") {
				t.Errorf("the process ended with error %v, and wrote:\n%s", err, output)
			}
		})
	}
}

func TestAPanicDuringAQuestionLeavesTheNodeUsable(t *testing.T) {
	l := newTestLedger()
	l.SetReport(testNode, reportOf(8))
	demand := kubelet.DemandOf(shapes.Pod("pod", "8"))
	if recovered(func() { l.Fit(testNode, demand, FitOptions{Removed: []*corev1.Pod{nil}}) }) == nil {
		t.Fatal("a nil victim causes no panic")
	}
	if v := l.Fit(testNode, demand, FitOptions{}); !v.Fits() {
		t.Errorf("after the panic, the verdict is %+v", v)
	}
}
