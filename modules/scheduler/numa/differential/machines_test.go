package differential

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

const node = "node"

type reportKind string

const (
	nrtWithFingerprint    reportKind = "nrt"
	nrtWithoutFingerprint reportKind = "nrt without fingerprint"
	cnr                   reportKind = "cnr"
	nfd                   reportKind = "nfd"
	ownReporter           reportKind = "keelson"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomMachine(t *testing.T, r *rand.Rand) (*machine.Machine, shapes.Limits) {
	t.Helper()
	spec := machine.Spec{
		Policy:         pick(r, "single-numa-node", "single-numa-node", "restricted", "restricted", "best-effort", "none"),
		Scope:          pick(r, "container", "pod"),
		ThreadsPerCore: pick(r, 1, 2, 2),
		StaticMemory:   r.IntN(3) > 0,
		PreferClosest:  r.IntN(4) == 0,
		FullPCPUsOnly:  r.IntN(8) == 0,
	}
	if r.IntN(12) == 0 {
		spec = machine.DefaultKubelet()
		spec.Zones = nil
	}
	zones := pick(r, 1, 2, 2, 2, 2, 3, 4, 4, 8)
	cpus := pick(r, 8, 12, 16, 32)
	memory := pick(r, 16, 32, 64)
	limits := shapes.Limits{CPUs: cpus * 3 / 2, MemoryGi: memory * 3 / 2, GPUs: pick(r, 0, 3), NICs: pick(r, 0, 0, 0, 2)}
	// The kubelet's own merge takes the product of all hints, which 8 zones make too slow.
	if zones == 8 && spec.Policy != "single-numa-node" && spec.Policy != "none" {
		spec.StaticMemory = false
		limits.GPUs = 0
		limits.NICs = 0
	}
	if spec.StaticMemory && r.IntN(3) == 0 {
		limits.HugePagesGi = 6
	}
	for id := range zones {
		zone := machine.Zone{
			CPUs: cpus - pick(r, 0, 0, 0, 2), ReservedCPUs: r.IntN(3), Memory: int64(memory+1) << 30, ReservedMemory: 1 << 30,
			Devices: map[corev1.ResourceName]int64{},
		}
		if limits.HugePagesGi > 0 {
			zone.HugePages = 4 << 30
		}
		addDevices := func(name corev1.ResourceName, most int) {
			if count := r.IntN(most + 1); count > 0 {
				zone.Devices[name] = int64(count)
			}
		}
		addDevices(shapes.GPU, limits.GPUs)
		addDevices(shapes.NIC, limits.NICs)
		if id == 0 {
			zone.ReservedCPUs = max(1, zone.ReservedCPUs)
		}
		spec.Zones = append(spec.Zones, zone)
	}
	m, err := machine.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return m, limits
}

// newTracker is told the settings that the kind of report does not carry, as an operator would.
func newTracker(t *testing.T, m *machine.Machine, kind reportKind, clk clock.PassiveClock) *numa.Tracker {
	t.Helper()
	args := settings.Default().NUMA
	args.ResourcePluginPolicy = settings.PolicyNative
	args.ZonedDevices = []corev1.ResourceName{shapes.GPU, shapes.NIC}
	args.Kubelets = []settings.Kubelet{{
		FullPCPUsOnly:          m.FullPCPUsOnly,
		ThreadsPerCore:         int64(m.ThreadsPerCore),
		PreferClosestNUMANodes: m.PreferClosest,
	}}
	if kind == ownReporter {
		args.Kubelets = nil
	}
	tracker, err := numa.NewTracker(args, clk)
	if err != nil {
		t.Fatal(err)
	}
	return tracker
}

// snapshot returns a function that hands the machine's present report to a tracker.
func snapshot(t *testing.T, m *machine.Machine, kind reportKind) func(*numa.Tracker) {
	t.Helper()
	if kind == cnr {
		return delivery(t, m.CNR(node), (*numa.Tracker).SetCNR)
	}
	if kind == ownReporter {
		return delivery(t, m.OwnReport(node), (*numa.Tracker).SetNRT)
	}
	report := m.NRT(node)
	if kind == nrtWithoutFingerprint {
		report.Attributes = report.Attributes[:2]
	}
	return delivery(t, report, (*numa.Tracker).SetNRT)
}

// delivery takes a report through JSON, as the API server would.
func delivery[T any](t *testing.T, report any, set func(*numa.Tracker, *T) error) func(*numa.Tracker) {
	t.Helper()
	var decoded T
	data, err := json.Marshal(report)
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	if err != nil {
		t.Fatal(err)
	}
	return func(tracker *numa.Tracker) {
		if err := set(tracker, &decoded); err != nil {
			t.Fatal(err)
		}
	}
}
