package numa

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestAPanicInAnExtensionPointThatOnlyAsksFailsOnlyThatPod(t *testing.T) {
	// Each call is given something that it cannot use. cycle has been through PreFilter.
	for name, call := range map[string]func(r *rig, cycle fwk.CycleState) *fwk.Status{
		"PreFilter": func(r *rig, cycle fwk.CycleState) *fwk.Status {
			_, status := r.plugin.PreFilter(r.Context(), cycle, nil, nil)
			return status
		},
		"AddPod": func(r *rig, cycle fwk.CycleState) *fwk.Status {
			return r.plugin.AddPod(r.Context(), cycle, nil, nil, nil)
		},
		"RemovePod": func(r *rig, cycle fwk.CycleState) *fwk.Status {
			return r.plugin.RemovePod(r.Context(), cycle, nil, nil, nil)
		},
		"Filter, while the node's ledger is locked": func(r *rig, cycle fwk.CycleState) *fwk.Status {
			// A cache that NewVerdictCache did not make has no map to write to.
			dataOf(cycle).verdicts = &ledger.VerdictCache{}
			return r.plugin.Filter(r.Context(), cycle, probe("8"), nodeInfo())
		},
		"PreScore": func(r *rig, _ fwk.CycleState) *fwk.Status {
			return r.plugin.PreScore(r.Context(), nil, nil, nil)
		},
		"Score": func(r *rig, cycle fwk.CycleState) *fwk.Status {
			r.plugin.score = func(*kubelet.Machine, []kubelet.Step) int64 { panic("bad score") }
			_, status := r.plugin.Score(r.Context(), cycle, probe("8"), nodeInfo())
			return status
		},
		"SignPod": func(r *rig, _ fwk.CycleState) *fwk.Status {
			_, status := r.plugin.SignPod(r.Context(), nil)
			return status
		},
		"the hint for another pod": func(*rig, fwk.CycleState) *fwk.Status {
			_, err := afterOtherPodLeft(klog.Background(), nil, probe("1"), nil)
			return fwk.AsStatus(err)
		},
		"the hint for the pod's own change": func(*rig, fwk.CycleState) *fwk.Status {
			_, err := afterOwnChange(klog.Background(), nil, probe("1"), probe("2"))
			return fwk.AsStatus(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).report(nrtOf(single, "8"))
			cycle, _ := r.filter(probe("8"))
			status := call(r, cycle)
			if status.Code() != fwk.Error || !strings.Contains(status.Message(), "panic") {
				t.Errorf("the status is %s %q, want an error about the panic", status.Code(), status.Message())
			}
			// The node has neither more nor less room than before.
			r.bind(shapes.Pod("next", "8"))
			r.refuses(probe("1"), "zone 0 has 0")
		})
	}
}

func TestAPanicInReserveOrUnreserveEndsTheProcessEvenIfTheCallerRecovers(t *testing.T) {
	const childVariable = "KEELSON_TEST_PANIC_IN"
	calls := map[string]func(r *rig, cycle fwk.CycleState){
		"Reserve": func(r *rig, _ fwk.CycleState) {
			r.plugin.Reserve(r.Context(), framework.NewCycleState(), nil, testNode)
		},
		"Unreserve": func(r *rig, cycle fwk.CycleState) { r.plugin.Unreserve(r.Context(), cycle, nil, testNode) },
	}
	if name := os.Getenv(childVariable); name != "" {
		r := newRig(t).report(nrtOf(single, "8"))
		cycle := r.reserve(probe("8"))
		defer func() { _ = recover() }()
		calls[name](r, cycle)
		return
	}

	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	only := "-test.run=^" + t.Name() + "$"
	for name := range calls {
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
