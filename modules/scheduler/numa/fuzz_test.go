package numa

import (
	"encoding/json"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func FuzzAReportIsUsedOrKeepsAlignedPodsOff(f *testing.F) {
	f.Add([]byte(nrtOf(single, "4/8 memory=8Gi gpu=1", "8").Zones), restricted)
	f.Add([]byte(`{"topologyPolicy":"None","topologyZone":[{"type":"Socket","children":[{"type":"Numa","name":"0","attributes":[{"name":"numa_distance","value":"10"}],`+
		`"resources":{"allocatable":{"cpu":"8"}},"allocations":[{"consumer":"a/b/c","requests":{"cpu":"2"}}]}]}]}`), "")
	var own NodeResourceTopology
	if err := json.Unmarshal([]byte(ownReport(f, nil, shapes.Pod("running", "init 4", "2"))), &own); err != nil {
		f.Fatal(err)
	}
	f.Add([]byte(own.Zones), single)
	f.Fuzz(func(t *testing.T, body []byte, policy string) {
		meta, pod := metav1.ObjectMeta{Name: testNode}, shapes.Pod("pod", "init 2", "3 gpu=1", "1")
		for _, set := range []func(*rig) error{
			func(r *rig) error {
				return r.SetNRT(&NodeResourceTopology{ObjectMeta: meta, TopologyPolicies: []string{policy}, Zones: body})
			},
			func(r *rig) error {
				return r.SetNRT(&NodeResourceTopology{ObjectMeta: meta, Attributes: own.Attributes, Zones: body})
			},
			func(r *rig) error { return r.SetCNR(&nodes.CustomNodeResource{ObjectMeta: meta, Status: body}) },
		} {
			r := newRig(t, native)
			err := set(r)
			if v := r.Fit(testNode, kubelet.DemandOf(pod), ledger.FitOptions{}); v.Fits() && err != nil || !v.Fits() && v.Explain(pod) == "" {
				t.Errorf("under a report with error %v, the verdict is %+v", err, v)
			}
		}
	})
}
