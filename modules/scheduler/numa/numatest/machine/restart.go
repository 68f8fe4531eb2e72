package machine

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Casualty is a pod that a restarted kubelet did not admit again, and so killed.
type Casualty struct {
	Pod *corev1.Pod
	*Rejection
	// CrowdedOut says that it would have lived if no other pod had held memory.
	CrowdedOut bool
}

// Restart keeps what the managers' checkpoints hold, and admits the pods again, oldest first.
func (m *Machine) Restart(ctx context.Context) ([]Casualty, error) {
	return m.restart(ctx, m.Release)
}

// RehearseRestart returns what Restart would, and leaves the machine as it is.
func (m *Machine) RehearseRestart(ctx context.Context) ([]Casualty, error) {
	defer m.saveMemory()()
	return m.restart(ctx, m.releaseMemory)
}

// AdmitsAfterRestart reports whether a pod would be admitted if the kubelet restarted first. It leaves the machine as it is.
func (m *Machine) AdmitsAfterRestart(ctx context.Context, pod *corev1.Pod) (bool, error) {
	defer m.saveMemory()()
	if _, err := m.restart(ctx, m.releaseMemory); err != nil {
		return false, err
	}
	defer m.Release(pod.UID)
	return m.Admit(ctx, pod) == nil, nil
}

func (m *Machine) restart(ctx context.Context, kill func(types.UID)) (casualties []Casualty, _ error) {
	if err := m.newManagers(); err != nil {
		return nil, err
	}
	pods := m.Pods()
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	for _, pod := range pods {
		restore := m.saveMemory()
		rejection := m.admit(ctx, pod)
		if rejection == nil {
			continue
		}
		restore()
		crowdedOut, err := m.survivesAlone(ctx, pod)
		if err != nil {
			return nil, err
		}
		casualties = append(casualties, Casualty{Pod: pod, Rejection: rejection, CrowdedOut: crowdedOut})
		kill(pod.UID)
	}
	// The policies remember what the last pod's init containers left for reuse.
	return casualties, m.newManagers()
}

func (m *Machine) survivesAlone(ctx context.Context, pod *corev1.Pod) (bool, error) {
	defer m.saveMemory()()
	for uid := range m.pods {
		if uid != pod.UID {
			m.releaseMemory(uid)
		}
	}
	if err := m.newManagers(); err != nil {
		return false, err
	}
	return m.admit(ctx, pod) == nil, nil
}

// saveMemory copies the memory manager's state. It is the only one that admitting a pod again can change.
func (m *Machine) saveMemory() (restore func()) {
	zones := m.memory.state.GetMachineState()
	assignments := m.memory.state.GetMemoryAssignments()
	return func() {
		m.memory.state.SetMachineState(zones)
		m.memory.state.SetMemoryAssignments(assignments)
	}
}

func (m *Machine) releaseMemory(uid types.UID) {
	for container := range m.memory.state.GetMemoryAssignments()[string(uid)] {
		m.memory.policy.RemoveContainer(logr.Discard(), m.memory.state, string(uid), container)
	}
}

// MixesMemoryGroups reports whether some zone has memory of two different sets of zones.
// The memory manager lets a hint of one zone bring that about, and may then refuse its own checkpoint.
func (m *Machine) MixesMemoryGroups() bool {
	sets := map[int][]int{}
	for _, containers := range m.memory.state.GetMemoryAssignments() {
		for _, blocks := range containers {
			for _, block := range blocks {
				for _, zone := range block.NUMAAffinity {
					if other, used := sets[zone]; used && !slices.Equal(other, block.NUMAAffinity) {
						return true
					}
					sets[zone] = block.NUMAAffinity
				}
			}
		}
	}
	return false
}

// CheckMemoryCheckpoint is the check that a kubelet must pass to start. Its result can depend on the order of a map.
func (m *Machine) CheckMemoryCheckpoint() error {
	return m.memory.policy.Start(logr.Discard(), m.memory.state)
}
