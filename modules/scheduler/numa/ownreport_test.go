package numa

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// ownReport runs the pods on a machine with two zones of 15 CPUs, and returns its report as text.
func ownReport(t testing.TB, edit func(*machine.Spec), pods ...*corev1.Pod) string {
	spec := machine.Standard("single-numa-node", "container")
	if edit != nil {
		edit(&spec)
	}
	m, err := machine.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	for _, pod := range pods {
		if rejection := m.Admit(t.Context(), pod); rejection != nil {
			t.Fatal(rejection)
		}
		m.Start(pod.UID)
	}
	text, err := json.Marshal(m.OwnReport(testNode))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// withReport is a scheduler that has just started, and finds the pods running.
func withReport(t *testing.T, text string, pods ...*corev1.Pod) *rig {
	var report NodeResourceTopology
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		t.Fatal(err)
	}
	r := restarted(t, func(r *rig) { _ = r.SetNRT(&report) })
	for _, pod := range pods {
		r.start(pod)
	}
	return r
}

func TestItsOwnReportLeavesNothingToGuess(t *testing.T) {
	t.Run("what init containers keep", func(t *testing.T) {
		pods := []*corev1.Pod{shapes.Pod("init", "init 6", "4"), shapes.Pod("other", "15")}
		r := withReport(t, ownReport(t, nil, pods...), pods...)
		r.fits(probe("9"))
		r.refuses(probe("10"), "zone 0 has 9, zone 1 has 0 free")
	})
	t.Run("which of two equal pods is in which zone, so that one victim is enough", func(t *testing.T) {
		pods := []*corev1.Pod{shapes.Pod("a", "8"), shapes.Pod("b", "8"), shapes.Pod("c", "7")}
		r := withReport(t, ownReport(t, nil, pods...), pods...)
		r.fits(probe("15"), r.evicting(pods[1]))
		r.refuses(probe("15"), "15 cpu", r.evicting(pods[0]))
	})
	t.Run("the kubelet's options", func(t *testing.T) {
		r := withReport(t, ownReport(t, func(spec *machine.Spec) { spec.FullPCPUsOnly = true }))
		r.refuses(probe("3"), "full-pcpus-only")
		r.fits(probe("4"))
	})
	t.Run("a plugin that offers nothing, whatever the Node says", func(t *testing.T) {
		text := strings.Replace(ownReport(t, nil), `\"threadsPerCore\"`, `\"absentDevices\":[\"example.com/nic\"],\"threadsPerCore\"`, 1)
		withReport(t, text).nodeHas(shapes.NIC, "4").refuses(probe("1 nic=1"), "offers no healthy example.com/nic")
	})
}

func TestAnOwnReportThatIsCorruptOrNewerIsNeverRoom(t *testing.T) {
	newPods := func() []*corev1.Pod { return []*corev1.Pod{shapes.Pod("a", "10"), shapes.Pod("b", "10")} }
	for _, tc := range []struct{ old, replacement, want string }{
		{`"keelson.io/version","value":"1"`, `"keelson.io/version","value":"2"`, "zone 0 has 5, zone 1 has 5 free"},
		{`uid-a:cpu=10`, `uid-a:cpu=1`, "do not add up"},
		{`uid-a:cpu=10`, `uid-a:cpu=-10`, "malformed"},
		{`uid-a:cpu=10`, `uid-a:cpu=10,cpu=10`, "listed twice"},
		{`uid-a:cpu=10`, `uid-a:cpu=10,gold=1`, "does not list"},
		{`uid-a:cpu=10`, `uid-a:cpu=10,group=0+7`, "memory group"},
		{`"keelson.io/pods"`, `"keelson.io/other"`, "do not add up"},
		{`\"static\"`, `\"dynamic\"`, "unknown cpuManagerPolicy"},
		{`"keelson.io/kubelet"`, `"keelson.io/other"`, "malformed"},
	} {
		pods := newPods()
		text := ownReport(t, nil, pods...)
		if !strings.Contains(text, tc.old) {
			t.Fatalf("the report has no %s:\n%s", tc.old, text)
		}
		withReport(t, strings.ReplaceAll(text, tc.old, tc.replacement), pods...).refuses(probe("6"), tc.want)
	}
}
