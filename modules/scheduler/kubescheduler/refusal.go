package kubescheduler

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// lastRefusal remembers the last pod that found the cluster full. The next pod
// with the same signature is filtered only on the nodes that have changed since.
type lastRefusal struct {
	// sawNominated says that a filter in this cycle counted a nominated pod, which can go with no change to its node.
	sawNominated atomic.Bool

	// Only the scheduling loop uses the rest. signature is nil if nothing is remembered.
	signature fwk.PodSignature
	diagnosis framework.Diagnosis
	// generations is in the order of the snapshot's nodes. No two states of any nodes have the same generation.
	generations []int64
}

// lasts reports whether a status is a refusal that holds for every pod with the same signature, until the node or its pods change.
// NodePorts is not among them, as it signs a port without its protocol.
func lasts(status *fwk.Status) bool {
	if !status.IsRejected() {
		return false
	}
	switch status.Plugin() {
	case names.NodeResourcesFit, names.TaintToleration, names.NodeAffinity, names.NodeUnschedulable:
		return true
	default:
		return false
	}
}

// remember takes the result of a search of all nodes that began after a call of repeat.
func (l *lastRefusal) remember(ctx context.Context, plugins framework.Framework, miss *framework.FitError, nodes []fwk.NodeInfo) {
	statuses := miss.Diagnosis.NodeToStatus
	passing := func(info fwk.NodeInfo) bool { return !lasts(statuses.Get(info.Node().Name)) }
	if l.sawNominated.Load() || statuses.Len() != len(nodes) || slices.ContainsFunc(nodes, passing) {
		return
	}
	l.signature = plugins.SignPod(ctx, miss.Pod)
	l.diagnosis = forOnePod(miss.Diagnosis)
	l.generations = l.generations[:0]
	for _, info := range nodes {
		l.generations = append(l.generations, info.GetGeneration())
	}
}

// repeat returns the refusal of the pod, or nil if it takes a search of all nodes to tell.
func (l *lastRefusal) repeat(
	ctx context.Context, plugins framework.Framework, cycle fwk.CycleState, pod *corev1.Pod, signature fwk.PodSignature, nodes []fwk.NodeInfo,
) *framework.FitError {
	l.sawNominated.Store(false)
	same := signature != nil && bytes.Equal(signature, l.signature) && len(nodes) == len(l.generations)
	l.signature = nil
	// The queue's signature is older than a change to the pod during its last attempt, or than a new DeviceClass.
	if !same || !bytes.Equal(signature, plugins.SignPod(ctx, pod)) {
		return nil
	}
	if only, status, _ := plugins.RunPreFilterPlugins(ctx, cycle, pod); !status.IsSuccess() || !only.AllNodes() {
		return nil
	}
	for i, info := range nodes {
		if info.GetGeneration() == l.generations[i] {
			continue
		}
		status := plugins.RunFilterPluginsWithNominatedPods(ctx, cycle, pod, info)
		if !lasts(status) || l.sawNominated.Load() {
			return nil
		}
		l.generations[i] = info.GetGeneration()
		l.diagnosis.NodeToStatus.Set(info.Node().Name, status)
		l.diagnosis.AddPluginStatus(status)
	}
	if l.diagnosis.NodeToStatus.Len() != len(nodes) {
		// One node has replaced another.
		return nil
	}
	l.signature = signature
	return &framework.FitError{Pod: pod, NumAllNodes: len(nodes), Diagnosis: forOnePod(l.diagnosis)}
}

// forOnePod copies the set that the queue keeps with a pod, and may change.
func forOnePod(diagnosis framework.Diagnosis) framework.Diagnosis {
	diagnosis.UnschedulablePlugins = diagnosis.UnschedulablePlugins.Clone()
	return diagnosis
}
