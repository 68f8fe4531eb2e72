package controller

import (
	"encoding/json"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/lenient"
)

func TestAPatchOfOurTaintsLeavesEverythingElseAsItWas(t *testing.T) {
	const (
		ours        = `{"key":"ours","effect":"NoSchedule","qosLevel":"reclaimed_cores"}`
		annotation  = `"keelson.io/taints":"[\"ours:NoSchedule:reclaimed_cores\"]"`
		unknown     = `{"key":"a","effect":"NoSchedule","qosLevel":"system_cores","addedInNextRelease":1}`
		undecodable = `{"key":"b","effect":"NoSchedule","qosLevel":"system_cores","timeAdded":"2026-01-02t03:04:05z"}`
	)
	taints := []katalyst.Taint{{
		Taint:    corev1.Taint{Key: "ours", Effect: corev1.TaintEffectNoSchedule},
		QoSLevel: "reclaimed_cores",
	}}
	for name, tc := range map[string]struct {
		before, after string
		want          []katalyst.Taint
	}{
		"no spec": {
			before: `{"metadata":{"resourceVersion":"1"}}`,
			after:  `{"metadata":{"resourceVersion":"1","annotations":{` + annotation + `}},"spec":{"taints":[` + ours + `]}}`,
			want:   taints,
		},
		"beside a taint that cannot be decoded, with no annotations": {
			before: `{"metadata":{"resourceVersion":"1"},"spec":{"taints":[` + undecodable + `]}}`,
			after: `{"metadata":{"resourceVersion":"1","annotations":{` + annotation + `}},` +
				`"spec":{"taints":[` + undecodable + `,` + ours + `]}}`,
			want: taints,
		},
		"beside a field that we do not know": {
			before: `{"metadata":{"resourceVersion":"1","annotations":{"x":"y"}},"spec":{"taints":[` + unknown + `]}}`,
			after: `{"metadata":{"resourceVersion":"1","annotations":{"x":"y",` + annotation + `}},` +
				`"spec":{"taints":[` + unknown + `,` + ours + `]}}`,
			want: taints,
		},
		"removed from between others": {
			before: `{"metadata":{"resourceVersion":"1","annotations":{"x":"y",` + annotation + `}},` +
				`"spec":{"taints":[` + ours + `,` + undecodable + `,` + ours + `,` + unknown + `]}}`,
			after: `{"metadata":{"resourceVersion":"1","annotations":{"x":"y"}},` +
				`"spec":{"taints":[` + undecodable + `,` + unknown + `]}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			cnr := &nodes.CustomNodeResource{}
			_, err := lenient.Decode([]byte(tc.before), cnr)
			must(t, err)
			patch, _, err := cnrTaintPatch(cnr, tc.want)
			must(t, err)
			data, err := patch.Data(nil)
			must(t, err)

			var got, want any
			must(t, json.Unmarshal(applyPatch(t, []byte(tc.before), patch.Type(), data), &got))
			must(t, json.Unmarshal([]byte(tc.after), &want))
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("after the patch %s (-want +got):\n%s", data, diff)
			}
		})
	}
}

func applyPatch(t *testing.T, document []byte, patchType types.PatchType, data []byte) []byte {
	t.Helper()
	if patchType == types.MergePatchType {
		patched, err := jsonpatch.MergePatch(document, data)
		must(t, err)
		return patched
	}
	operations, err := jsonpatch.DecodePatch(data)
	must(t, err)
	patched, err := operations.Apply(document)
	must(t, err)
	return patched
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
