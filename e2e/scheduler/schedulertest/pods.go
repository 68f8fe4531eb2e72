// Package schedulertest makes pods for tests that keep the scheduler busy.
package schedulertest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// Placeable returns random pods. It leaves out the rare ones that even an empty sandbox node rejects.
func Placeable(t *testing.T, count int) (pods []*corev1.Pod) {
	empty, err := machine.New(machine.Standard("single-numa-node", "container"))
	Must(t, err)
	r := rand.New(rand.NewPCG(1, 1))
	for len(pods) < count {
		pod := shapes.Random(r, fmt.Sprint("pod-", len(pods)), shapes.Limits{CPUs: 7, MemoryGi: 14})
		if rejection := empty.Admit(t.Context(), pod); rejection == nil {
			pods = append(pods, pod)
		}
		empty.Release(pod.UID)
	}
	return pods
}
