// Package agenthealth is the scheduler plugin that prefers nodes whose agents work.
// It matters before lifecycle's taint is due, and while a safety limit holds that taint back.
package agenthealth

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/nodes"
)

// Name is the plugin's name in a profile.
const Name = "NodeAgentHealth"

// Weight is more than that of all of the other default plugins together.
const Weight = 20

// Plugin scores a node by its annotation.
type Plugin struct{}

var _ interface {
	fwk.PreScorePlugin
	fwk.ScorePlugin
	fwk.SignPlugin
} = Plugin{}

// Name implements fwk.Plugin.
func (Plugin) Name() string { return Name }

// PreScore skips the plugin if every node is healthy, as is usual.
func (Plugin) PreScore(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, feasible []fwk.NodeInfo) *fwk.Status {
	if slices.ContainsFunc(feasible, func(info fwk.NodeInfo) bool { return nodes.HasUnhealthyAgent(info.Node()) }) {
		return nil
	}
	return fwk.NewStatus(fwk.Skip)
}

// Score is all or nothing.
func (Plugin) Score(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, info fwk.NodeInfo) (int64, *fwk.Status) {
	if nodes.HasUnhealthyAgent(info.Node()) {
		return 0, nil
	}
	return fwk.MaxScore, nil
}

// ScoreExtensions is nil: the scores need no scaling.
func (Plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }

// SignPod adds nothing, as the score is the same for every pod. Without it, pods would not be batched.
func (Plugin) SignPod(context.Context, *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return nil, nil
}
