package reporter

import (
	"testing"
	"testing/fstest"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func TestAKernelWithoutNUMAHasOneZone(t *testing.T) {
	system := fstest.MapFS{"cpu/online": {Data: []byte("0-1\n")}}
	for _, cpu := range []string{"cpu/cpu0", "cpu/cpu1"} {
		system[cpu+"/topology/thread_siblings_list"] = &fstest.MapFile{Data: []byte("0-1\n")}
		system[cpu+"/topology/physical_package_id"] = &fstest.MapFile{Data: []byte("0\n")}
	}
	zones, err := readZones(system)
	if err != nil || len(zones) != 1 || len(zones[0].Cores) != 1 {
		t.Errorf("the zones are %v (%v), want one, of one core", zones, err)
	}
}

func TestAPodThatTheAPINeverShowsDoesNotEndTheWaitForOthers(t *testing.T) {
	static := types.NamespacedName{Name: "static"}
	fresh := types.NamespacedName{Name: "fresh"}
	r := &Reporter{}
	start := time.Now()
	for _, step := range []struct {
		after     time.Duration
		strangers []types.NamespacedName
		want      bool
	}{
		{0, []types.NamespacedName{static}, false},
		{2 * patience, []types.NamespacedName{static}, true},
		{3 * patience, []types.NamespacedName{static, fresh}, false},
		{3*patience + tick, []types.NamespacedName{static}, true},
	} {
		if got := r.waitedFor(step.strangers, start.Add(step.after)); got != step.want {
			t.Errorf("after %s, waitedFor(%v) is %t", step.after, step.strangers, got)
		}
	}
}
