package kubescheduler

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

func TestEqualPodsGoTogetherButOvertakeOnlyWithinTheirSecondAndPriority(t *testing.T) {
	queued := func(name, signature string, priority int32, millis int64) *framework.QueuedPodInfo {
		pod := shapes.Pod(name, "1")
		pod.Spec.Priority = &priority
		info := &framework.QueuedPodInfo{PodInfo: &framework.PodInfo{Pod: pod}, PodSignature: []byte(signature)}
		info.Timestamp = time.UnixMilli(millis)
		return info
	}
	queue := []*framework.QueuedPodInfo{
		queued("late-a", "a", 0, 1000), queued("a2", "a", 0, 999), queued("b2", "b", 0, 300), queued("a1", "a", 0, 200), queued("b1", "b", 0, 100),
		queued("urgent", "z", 1, 5000), queued("unsigned2", "", 0, 500), queued("unsigned1", "", 0, 400),
	}
	slices.SortFunc(queue, func(a, b *framework.QueuedPodInfo) int {
		return map[bool]int{true: -1, false: 1}[batchSort{}.Less(a, b)]
	})
	var names []string
	for _, info := range queue {
		names = append(names, info.Pod.Name)
	}
	if got, want := strings.Join(names, " "), "urgent unsigned1 unsigned2 a1 a2 b1 b2 late-a"; got != want {
		t.Errorf("the order is %s, want %s", got, want)
	}
}

func TestAProfileKeepsTheQueueOrderThatItNames(t *testing.T) {
	for profile, want := range map[string]string{
		`{}`: batchSortName,
		`{"plugins": {"queueSort": {"enabled": [{"name": "PrioritySort"}]}}}`: "PrioritySort",
	} {
		section := settings.Default()
		section.Profiles = append(section.Profiles, []byte(profile))
		p, errs := loadProfiles(section)
		if len(errs) > 0 {
			t.Fatal(errs)
		}
		if got := p.versioned.Profiles[0].Plugins.QueueSort.Enabled; len(got) != 1 || got[0].Name != want {
			t.Errorf("%s sorts by %v, want %s", profile, got, want)
		}
	}
}
