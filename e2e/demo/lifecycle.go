package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
)

func watchesExample(cfg settings.Lifecycle, selector string) bool {
	return slices.ContainsFunc(cfg.Agents, func(a settings.Agent) bool { return a.Selector == selector && a.EvictAfter != nil })
}

func (t *tour) lifecycle(ctx context.Context) {
	t.apply(ctx, "lifecycle.yaml")
	var batch, agent corev1.Pod
	runningElsewhere := func(node string) bool {
		pods := t.pods(ctx, "batch")
		i := slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning && p.Spec.NodeName != node })
		if i >= 0 {
			batch = pods[i]
		}
		return i >= 0
	}
	t.await(ctx, "the reclaimed_cores pod", func() bool { return runningElsewhere("") })
	failing := batch.Spec.NodeName
	t.await(ctx, "keelson to see the agent Ready", func() bool {
		var node corev1.Node
		agents := t.pods(ctx, "node-agent")
		i := slices.IndexFunc(agents, func(p corev1.Pod) bool { return p.Spec.NodeName == failing })
		if i >= 0 {
			agent = agents[i]
		}
		return i >= 0 && t.read(ctx, failing, &node) && strings.Contains(node.Annotations[nodes.AgentHealthAnnotation], `"node-agent"`)
	})
	t.say("  reclaimed_cores pod %s: %s on %s", batch.Name, batch.Status.Phase, failing)

	t.say("The agent on %s stops being Ready:", failing)
	t.merge(ctx, &agent, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, knobs.PodState, knobs.Unready))
	began := time.Now()
	var taints []katalyst.Taint
	tainted := func() bool {
		var cnr katalyst.CustomNodeResource
		t.read(ctx, failing, &cnr)
		taints = cnr.Spec.Taints
		return len(taints) > 0
	}
	t.await(ctx, "the taint", tainted)
	for _, taint := range taints {
		t.say("  after %.1f s: CustomNodeResource %s has taint %s for %s", time.Since(began).Seconds(), failing, taint.ToString(), taint.QoSLevel)
	}
	t.await(ctx, "the eviction", func() bool { return runningElsewhere(failing) })
	t.say("  after %.1f s: the pod is evicted, and %s is %s on %s", time.Since(began).Seconds(), batch.Name, batch.Status.Phase, batch.Spec.NodeName)

	t.say("The agent recovers:")
	t.merge(ctx, &agent, fmt.Sprintf(`{"metadata":{"annotations":{%q:null}}}`, knobs.PodState))
	began = time.Now()
	t.await(ctx, "the taint to be removed", func() bool { return !tainted() })
	t.say("  after %.1f s: CustomNodeResource %s has %d taints", time.Since(began).Seconds(), failing, len(taints))
}
