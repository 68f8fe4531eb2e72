package numa

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

func TestScoresRateTheZoneThatTheKubeletWillChoose(t *testing.T) {
	uneven, memory := []string{"5", "20"}, []string{"10 memory=10Gi", "10 memory=10Gi"}
	sockets, sixteen := []string{"4", "4", "4", "4"}, slices.Repeat([]string{"4"}, 16)
	for name, tc := range map[string]struct {
		strategy, policy string
		zones            []string
		pod              *corev1.Pod
		want             int64
	}{
		"the lowest zone that fits":             {settings.LeastAllocated, single, uneven, probe("4"), 20},
		"the next, if the lowest does not":      {settings.LeastAllocated, single, uneven, probe("6"), 70},
		"most allocated":                        {settings.MostAllocated, single, uneven, probe("4"), 80},
		"less is left for the second container": {settings.MostAllocated, single, []string{"10", "10"}, probe("5", "5"), 75},
		"pod scope":                             {settings.MostAllocated, singlePod, []string{"10", "10"}, probe("2", "3"), 50},
		"millicores count":                      {settings.MostAllocated, single, []string{"2500m", "10"}, probe("2"), 80},
		"a container that asks for nothing":     {settings.LeastAllocated, single, []string{"4 gpu=2", "4"}, shapes.Burstable(probe("1 gpu=1", "1")), 50},
		"memory weighs three times as much":     {settings.MostAllocated, single, memory, probe("2 memory=6Gi"), 50},
		"balance of one resource":               {settings.BalancedAllocation, single, uneven, probe("4"), 100},
		"balance of two":                        {settings.BalancedAllocation, single, memory, probe("1 memory=6Gi"), 87},
		"one zone":                              {settings.LeastNUMANodes, restricted, sockets, probe("4 ephemeral-storage=1Gi"), 94},
		"two close zones":                       {settings.LeastNUMANodes, restricted, sockets, probe("8"), 82},
		"two far zones":                         {settings.LeastNUMANodes, restricted, []string{"4", "1/1/4", "4", "1/1/4"}, probe("8"), 76},
		"init CPUs are used again":              {settings.LeastNUMANodes, "BestEffortPodLevel", sockets, probe("init 4", "4"), 94},
		"under no policy":                       {settings.LeastNUMANodes, "None", sockets, probe("8"), 82},
		"all of sixteen zones":                  {settings.LeastNUMANodes, restricted, sixteen, probe("64"), 7},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, native, func(args *settings.NUMA) {
				args.ScoringStrategy = settings.ScoringStrategy{Type: tc.strategy, Resources: []settings.ResourceWeight{{Name: corev1.ResourceMemory, Weight: 3}}}
			})
			if got := r.katalyst(tc.policy, tc.zones).score(tc.pod); got != tc.want {
				t.Errorf("the score is %d, want %d", got, tc.want)
			}
		})
	}
}
