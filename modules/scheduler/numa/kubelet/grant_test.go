package kubelet

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestGrant(t *testing.T) {
	const zone0, zone1, noHint Mask = 0b01, 0b10, 0
	type step struct {
		kind   containerKind
		amount int64
		hinted Mask
	}
	// Each is written as "zone 0, zone 1 (total)". Both zones start with 8 free.
	type state struct{ Available, Reusable, Granted string }
	const nothing = "0, 0 (0)"

	for name, tc := range map[string]struct {
		resource  corev1.ResourceName
		packCores bool
		steps     []step
		want      state
	}{
		"an app container takes from its hinted zone": {
			resource: corev1.ResourceCPU,
			steps:    []step{{kind: app, amount: 3, hinted: zone1}},
			want:     state{Available: "8, 5 (13)", Reusable: nothing, Granted: "0, 3 (3)"},
		},
		"a sidecar keeps what it gets": {
			resource: corev1.ResourceCPU,
			steps:    []step{{kind: sidecar, amount: 3, hinted: zone0}, {kind: app, amount: 3, hinted: zone0}},
			want:     state{Available: "2, 8 (10)", Reusable: nothing, Granted: "6, 0 (6)"},
		},
		"with no hint, only the total is known": {
			resource: corev1.ResourceCPU,
			steps:    []step{{kind: app, amount: 3, hinted: noHint}},
			want:     state{Available: "5 to 8, 5 to 8 (13)", Reusable: nothing, Granted: "0 to 3, 0 to 3 (3)"},
		},
		"a hinted zone with too little is emptied, and the rest spills over": {
			resource: corev1.ResourceCPU,
			steps:    []step{{kind: app, amount: 11, hinted: zone0}},
			want:     state{Available: "0, 5 (5)", Reusable: nothing, Granted: "8, 3 (11)"},
		},
		"what an init container gets stays available": {
			resource: corev1.ResourceCPU,
			steps:    []step{{kind: plainInit, amount: 3, hinted: zone0}},
			want:     state{Available: "8, 8 (16)", Reusable: "3, 0 (3)", Granted: nothing},
		},
		"an app container may or may not reuse an init container's CPUs": {
			resource: corev1.ResourceCPU,
			steps:    []step{{kind: plainInit, amount: 3, hinted: zone0}, {kind: app, amount: 2, hinted: zone0}},
			want:     state{Available: "6, 8 (14)", Reusable: "1 to 3, 0 (1 to 3)", Granted: "2, 0 (2)"},
		},
		"it must reuse those that it cannot avoid": {
			resource: corev1.ResourceCPU,
			steps:    []step{{kind: plainInit, amount: 3, hinted: zone0}, {kind: app, amount: 7, hinted: zone0}},
			want:     state{Available: "1, 8 (9)", Reusable: "0 to 1, 0 (0 to 1)", Granted: "7, 0 (7)"},
		},
		"the same request gets the same CPUs": {
			resource: corev1.ResourceCPU,
			steps:    []step{{kind: plainInit, amount: 3, hinted: zone0}, {kind: app, amount: 3, hinted: zone0}},
			want:     state{Available: "5, 8 (13)", Reusable: nothing, Granted: "3, 0 (3)"},
		},
		"so does a second init container": {
			resource: corev1.ResourceCPU,
			steps:    []step{{kind: plainInit, amount: 3, hinted: zone0}, {kind: plainInit, amount: 3, hinted: zone0}},
			want:     state{Available: "8, 8 (16)", Reusable: "3, 0 (3)", Granted: nothing},
		},
		"init containers of different sizes may overlap in any way": {
			resource: corev1.ResourceCPU,
			steps:    []step{{kind: plainInit, amount: 3, hinted: zone0}, {kind: plainInit, amount: 2, hinted: zone0}},
			want:     state{Available: "8, 8 (16)", Reusable: "3 to 5, 0 (3 to 5)", Granted: nothing},
		},
		"an equal request is not the same CPUs after another grant": {
			resource: corev1.ResourceCPU,
			steps: []step{
				{kind: plainInit, amount: 3, hinted: zone0},
				{kind: sidecar, amount: 1, hinted: zone0},
				{kind: app, amount: 3, hinted: zone0},
			},
			want: state{Available: "4, 8 (12)", Reusable: "0 to 3, 0 (0 to 3)", Granted: "4, 0 (4)"},
		},
		"on packed cores, a larger container reuses the init container's whole core": {
			resource:  corev1.ResourceCPU,
			packCores: true,
			steps:     []step{{kind: plainInit, amount: 2, hinted: zone0}, {kind: app, amount: 4, hinted: zone0}},
			want:      state{Available: "4, 8 (12)", Reusable: nothing, Granted: "4, 0 (4)"},
		},
		"reusable devices are taken first": {
			resource: gpu,
			steps:    []step{{kind: plainInit, amount: 3, hinted: zone0}, {kind: app, amount: 2, hinted: zone0}},
			want:     state{Available: "6, 8 (14)", Reusable: "1, 0 (1)", Granted: "2, 0 (2)"},
		},
		"by init containers too": {
			resource: gpu,
			steps:    []step{{kind: plainInit, amount: 3, hinted: zone0}, {kind: plainInit, amount: 2, hinted: zone0}},
			want:     state{Available: "8, 8 (16)", Reusable: "3, 0 (3)", Granted: nothing},
		},
		"and even from outside the hinted zone": {
			resource: gpu,
			steps:    []step{{kind: plainInit, amount: 1, hinted: zone0}, {kind: app, amount: 2, hinted: zone1}},
			want:     state{Available: "6 to 8, 6 to 8 (14)", Reusable: nothing, Granted: "0 to 2, 0 to 2 (2)"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			unit := int64(1)
			if tc.resource == corev1.ResourceCPU {
				unit = oneCPU
			}
			m := machineOf(tc.resource, 8*unit, 8*unit)
			a := &attempt{}
			a.startRun(m, Usage{}, searchOptions{packCores: tc.packCores})
			for _, s := range tc.steps {
				a.grant(0, s.amount*unit, s.hinted, s.kind)
			}
			got := state{Available: describe(m, a.available), Reusable: describe(m, a.reusable), Granted: describe(m, a.granted)}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("state (-want +got):\n%s", diff)
			}
			if a.impossible {
				t.Error("the run is marked as impossible")
			}
		})
	}
}
