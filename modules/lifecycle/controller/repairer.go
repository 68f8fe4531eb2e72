package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/platform/clients"
)

// repairer restarts agents' pods, and hands nodes over. It runs after the node's records have been stored.
type repairer struct {
	client   client.Client
	evict    func(context.Context, *policyv1.Eviction) error
	reporter *reporter
	dryRun   bool
}

func newRepairer(cfg settings.Lifecycle, c clients.Cached, evictor *evictor, reporter *reporter) *repairer {
	return &repairer{client: c, evict: evictor.post, reporter: reporter, dryRun: cfg.DryRun}
}

func (r *repairer) apply(ctx context.Context, node health.NodeDecision, now time.Time) error {
	for _, agent := range node.Agents {
		if agent.Restart {
			r.restart(ctx, node.Node, agent)
		}
	}
	var want []corev1.NodeCondition
	asking := node.HandOvers()
	for _, conditionType := range slices.Sorted(maps.Keys(asking)) {
		agent := asking[conditionType]
		if r.dryRun && !node.Stored[agent.Agent.Name].HandedOver {
			r.reporter.handedOver(node.Node, conditionType, handOverReason(agent))
		}
		want = append(want, corev1.NodeCondition{
			Type:               conditionType,
			Status:             corev1.ConditionTrue,
			Reason:             health.HandOverReason,
			Message:            handOverReason(agent),
			LastHeartbeatTime:  metav1.NewTime(now),
			LastTransitionTime: metav1.NewTime(now),
		})
	}
	if r.dryRun {
		return nil
	}
	return r.setConditions(ctx, node.Node, want)
}

// restart goes through the Eviction API, so that a budget on the agent holds. A restart
// that cannot be made counts all the same, or a node that nothing can mend would never be handed over.
func (r *repairer) restart(ctx context.Context, node *corev1.Node, agent health.AgentDecision) {
	reason := fmt.Sprintf("agent %s is down, and this is restart %d of %d: %s",
		agent.Agent.Name, agent.Record.Restarts, agent.Agent.Repair.Restarts, agent.Cause)
	err := whyNoRestart(agent.AgentStatus)
	if err == nil && !r.dryRun {
		err = r.evict(ctx, evictionOf(agent.Pod))
	}
	if err != nil {
		r.reporter.restartFailed(node, reason, err)
		return
	}
	r.reporter.restarted(agent.Pod, node, reason)
}

func whyNoRestart(agent health.AgentStatus) error {
	pod := agent.Pod
	if pod == nil || pod.DeletionTimestamp != nil {
		return errors.New("it has no pod that is not terminating")
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner == nil || owner.Kind == "Node" {
		return errors.New("its pod is static or has no controller, so nothing would start it again")
	}
	if agent.Irreplaceable {
		return errors.New("its DaemonSet would start no new pod on this node")
	}
	return nil
}

func handOverReason(agent health.AgentDecision) string {
	return fmt.Sprintf("agent %s is still down after %d restart(s): %s", agent.Agent.Name, agent.Record.Restarts, agent.Cause)
}

func (r *repairer) setConditions(ctx context.Context, node *corev1.Node, want []corev1.NodeCondition) error {
	patch := ConditionPatch(node, want)
	if patch == nil {
		return nil
	}
	if err := r.client.Status().Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}, patch); err != nil {
		return fmt.Errorf("patch the Node's conditions: %w", err)
	}
	added, removed := conditionChanges(node, want)
	for _, condition := range added {
		r.reporter.handedOver(node, condition.Type, condition.Message)
	}
	for _, conditionType := range removed {
		r.reporter.tookBack(node, conditionType)
	}
	return nil
}

// ourConditions returns the types of the conditions through which keelson has handed the node over.
func ourConditions(node *corev1.Node) (ours []corev1.NodeConditionType) {
	for _, condition := range node.Status.Conditions {
		if condition.Reason == health.HandOverReason {
			ours = append(ours, condition.Type)
		}
	}
	return ours
}

func conditionChanges(node *corev1.Node, want []corev1.NodeCondition) (added []corev1.NodeCondition, removed []corev1.NodeConditionType) {
	removed = ourConditions(node)
	for _, condition := range want {
		if at := slices.Index(removed, condition.Type); at >= 0 {
			removed = slices.Delete(removed, at, at+1)
		} else {
			added = append(added, condition)
		}
	}
	return added, removed
}

// ConditionPatch returns the patch of a Node's status that leaves keelson with exactly the wanted conditions, or nil if it has them.
func ConditionPatch(node *corev1.Node, want []corev1.NodeCondition) client.Patch {
	added, removed := conditionChanges(node, want)
	if len(added)+len(removed) == 0 {
		return nil
	}
	type entry struct {
		corev1.NodeCondition
		Directive string `json:"$patch,omitempty"`
	}
	var patch struct {
		// The UID keeps the patch off a later Node of the same name.
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Conditions []entry `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata.UID = node.UID
	for _, condition := range added {
		patch.Status.Conditions = append(patch.Status.Conditions, entry{NodeCondition: condition})
	}
	for _, conditionType := range removed {
		patch.Status.Conditions = append(patch.Status.Conditions, entry{NodeCondition: corev1.NodeCondition{Type: conditionType}, Directive: "delete"})
	}
	data, _ := json.Marshal(patch) // It has only strings and times.
	return client.RawPatch(types.StrategicMergePatchType, data)
}
