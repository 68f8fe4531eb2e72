package machine

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/kubelet/cm/cpumanager"
	cpustate "k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/state"
	"k8s.io/kubernetes/pkg/kubelet/cm/memorymanager"
	memorystate "k8s.io/kubernetes/pkg/kubelet/cm/memorymanager/state"
	"k8s.io/kubernetes/pkg/kubelet/cm/topologymanager"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
)

type hints = map[string][]topologymanager.TopologyHint

// cpuProvider and memoryProvider keep a policy's state in memory. The managers
// around these policies only add checkpoint files and a goroutine that never ends.
type cpuProvider struct {
	policy cpumanager.Policy
	state  cpustate.State
}

func (p cpuProvider) GetTopologyHints(log klog.Logger, pod *corev1.Pod, c *corev1.Container, op lifecycle.Operation) hints {
	return p.policy.GetTopologyHints(log, p.state, pod, c, op)
}

func (p cpuProvider) GetPodTopologyHints(log klog.Logger, pod *corev1.Pod, op lifecycle.Operation) hints {
	return p.policy.GetPodTopologyHints(log, p.state, pod, op)
}

func (p cpuProvider) AllocatePod(log klog.Logger, pod *corev1.Pod, op lifecycle.Operation) error {
	return p.policy.AllocatePod(log, p.state, pod, op)
}

func (p cpuProvider) Allocate(ctx context.Context, pod *corev1.Pod, c *corev1.Container, op lifecycle.Operation) error {
	return p.policy.Allocate(klog.FromContext(ctx), p.state, pod, c, op)
}

type memoryProvider struct {
	policy memorymanager.Policy
	state  memorystate.State
}

func (p memoryProvider) GetTopologyHints(log klog.Logger, pod *corev1.Pod, c *corev1.Container, op lifecycle.Operation) hints {
	return p.policy.GetTopologyHints(log, p.state, pod, c, op)
}

func (p memoryProvider) GetPodTopologyHints(log klog.Logger, pod *corev1.Pod, op lifecycle.Operation) hints {
	return p.policy.GetPodTopologyHints(log, p.state, pod, op)
}

func (p memoryProvider) AllocatePod(log klog.Logger, pod *corev1.Pod, op lifecycle.Operation) error {
	return p.policy.AllocatePod(log, p.state, pod, op)
}

func (p memoryProvider) Allocate(ctx context.Context, pod *corev1.Pod, c *corev1.Container, op lifecycle.Operation) error {
	return p.policy.Allocate(ctx, p.state, pod, c, op)
}
