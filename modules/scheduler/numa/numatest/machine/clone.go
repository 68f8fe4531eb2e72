package machine

import (
	"slices"
)

// Clone returns a machine with the same pods in the same places. Neither is affected by what happens to the other.
func (m *Machine) Clone() (*Machine, error) {
	clone, err := New(m.Spec)
	if err != nil {
		return nil, err
	}
	clone.cpu.state.SetDefaultCPUSet(m.cpu.state.GetDefaultCPUSet())
	clone.cpu.state.SetCPUAssignments(m.cpu.state.GetCPUAssignments())
	clone.memory.state.SetMachineState(m.memory.state.GetMachineState())
	clone.memory.state.SetMemoryAssignments(m.memory.state.GetMemoryAssignments())
	for name, devices := range m.devices.devices {
		clone.devices.devices[name] = nil
		for _, d := range devices {
			copied := *d
			copied.containers = slices.Clone(d.containers)
			clone.devices.devices[name] = append(clone.devices.devices[name], &copied)
		}
	}
	for uid, pod := range m.pods {
		clone.pods[uid] = pod.DeepCopy()
	}
	return clone, nil
}
