package kubelet

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

const policyUnknown = "the node reports no topology policy; run Katalyst's agent with --enable-report-topology-policy"

var errScopeUnknown = errors.New(policyUnknown)

// CheckSupported returns an error if the pod cannot go to this machine however much of it is free.
func (m *Machine) CheckSupported(d *Demand) error {
	if m.Dynamic && d.agentRejects != nil {
		return d.agentRejects
	}
	if m.PolicyAssumed && m.AlignsContainersSeparately(d) {
		// Neither scope admits all of the pods that the other does.
		return errScopeUnknown
	}
	for _, name := range m.AbsentDevices {
		if m.largestRequest(d, name) > 0 {
			return fmt.Errorf("the node's device plugin offers no healthy %s", name)
		}
	}
	if len(m.StaleDevices) > 0 && m.Policy == BestEffort && !m.alignsMemory(d) {
		// Wherever its devices are, the kubelet admits the pod.
		return nil
	}
	for _, device := range m.StaleDevices {
		if m.largestRequest(d, device.Name) > device.Most {
			return fmt.Errorf("the node has %s that its topology report lacks; restart the exporter, "+
				"or see numa.zonedDevices", device.Name)
		}
	}
	return nil
}

func (m *Machine) alignsMemory(d *Demand) bool {
	for r, amount := range m.sumRequests(d, app|sidecar|plainInit) {
		if amount > 0 && m.Resources[r].Kind == Memory {
			return true
		}
	}
	return false
}

// largestRequest is at least the most of a resource that the kubelet chooses zones for at once.
func (m *Machine) largestRequest(d *Demand, name corev1.ResourceName) (largest int64) {
	for _, c := range d.containers {
		for _, request := range c.requests {
			switch {
			case request.name != name:
			case m.PodScope:
				largest += request.amount
			default:
				largest = max(largest, request.amount)
			}
		}
	}
	return largest
}
