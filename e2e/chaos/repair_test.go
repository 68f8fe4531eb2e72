package chaos_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/lifecycle/health"
)

// These are the settings of the agent "plugin" in chaosConfig.
const (
	maxRestarts  = 2
	startupTaint = "example.com/starting"
)

// gpuStage is how far one failure of a GPU on unhealthyNode has come.
type gpuStage int

const (
	gpuWorks gpuStage = iota
	gpuFailing
	// gpuClosed means that the Node shows the failure, and that we have given it the start-up taint.
	gpuClosed
	gpuMending
)

func hasStartupTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == startupTaint })
}

func isHandedOver(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Reason == health.HandOverReason })
}

// failGPU takes one step. Most failures last until the node is handed over.
func (l *load) failGPU(ctx context.Context, r *rand.Rand) {
	node := &corev1.Node{}
	if l.Cluster.Get(ctx, client.ObjectKey{Name: unhealthyNode}, node) != nil {
		return
	}
	setGPUs := func(perZone string) bool {
		return l.Cluster.TryMerge(ctx, node, `{"metadata":{"annotations":{%q:%q}}}`, knobs.GPUs, perZone) == nil
	}
	switch l.gpuStage {
	case gpuWorks:
		if r.IntN(4) == 0 && setGPUs("1,0") {
			l.gpuStage = gpuFailing
		}
	case gpuFailing:
		offered := node.Status.Allocatable[knobs.GPU]
		if !hasStartupTaint(node) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: startupTaint, Effect: corev1.TaintEffectNoSchedule})
		}
		if offered.Value() == 1 && l.Cluster.Update(ctx, node) == nil {
			l.gpuStage = gpuClosed
		}
	case gpuClosed:
		if node.Annotations[knobs.GPUs] == "1,0" && !hasStartupTaint(node) {
			l.checker.record(openings, errors.New("a node that lacks a GPU lost its start-up taint"))
		}
		if (isHandedOver(node) || r.IntN(30) == 0) && setGPUs("1,1") {
			l.gpuStage = gpuMending
		}
	case gpuMending:
		if !hasStartupTaint(node) && !isHandedOver(node) {
			l.checker.record(openings, nil)
			l.gpuStage = gpuWorks
		}
	}
}

// pluginRecord is read before keelson's request is passed on. It is nil if the API server does not answer.
func (k *checker) pluginRecord() *health.Record {
	ctx, cancel := context.WithTimeout(k.t.Context(), time.Second)
	defer cancel()
	node := &corev1.Node{}
	if k.c.Get(ctx, client.ObjectKey{Name: unhealthyNode}, node) != nil {
		return nil
	}
	return new(health.ReadRecords(node)["plugin"])
}

// checkRestart wants each restart to have been stored first, on a tainted node, and to be made once.
func (k *checker) checkRestart(pod string) (stored func()) {
	record := k.pluginRecord()
	if record == nil {
		return func() {}
	}
	return func() {
		// The informer may be behind keelson's, and so not know the pod's node yet.
		k.mu.Lock()
		node := cmp.Or(k.pluginNodes[pod], unhealthyNode)
		k.mu.Unlock()
		_, repeated := k.restartsMade.LoadOrStore(record.RestartedAt.UnixNano(), true)
		k.record(restarts, errors.Join(
			Want("the node of a restarted plugin", node, unhealthyNode),
			Want("whether a restart was within its bound", record.Tainted && record.Restarts >= 1 && record.Restarts <= maxRestarts, true),
			Want("whether one restart was made twice", repeated, false),
		))
	}
}

// checkCondition wants a node to be handed over only after its last restart.
func (k *checker) checkCondition(node string, patch []byte) (stored func()) {
	record := k.pluginRecord()
	if record == nil || !bytes.Contains(patch, []byte(health.HandOverReason)) {
		return func() {}
	}
	return func() {
		k.record(handOvers, errors.Join(
			Want("the node that was handed over", node, unhealthyNode),
			Want("the restarts before a hand-over", record.Restarts, maxRestarts),
		))
	}
}
