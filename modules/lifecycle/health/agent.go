// Package health decides which nodes to taint, from which to evict pods, and which agents to repair.
// It does no I/O and reads no clock.
//
// Observe turns the cluster's objects into the status of each agent on each node. Decide advances
// each status's Record, applies the safety limits, and returns what should be true of each node.
package health

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/modules/lifecycle/handler"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
)

// OptOutLabel set to "true" on a Node takes it out of every agent's scope.
const OptOutLabel = "keelson.io/lifecycle-ignore"

// Agent is a configured agent, with its selectors parsed and its handler built.
type Agent struct {
	settings.Agent
	podSelector  labels.Selector
	nodeSelector labels.Selector
	handler      handler.AgentHandler
}

// NewAgents builds the configured agents, in order.
func NewAgents(cfg settings.Lifecycle, handlers *handler.Handlers) ([]*Agent, error) {
	var agents []*Agent
	for _, configured := range cfg.Agents {
		agent, err := newAgent(configured, handlers)
		if err != nil {
			return nil, fmt.Errorf("agent %s: %w", configured.Name, err)
		}
		agents = append(agents, agent)
	}
	return agents, nil
}

func newAgent(cfg settings.Agent, handlers *handler.Handlers) (*Agent, error) {
	newHandler, known := handlers.GetRegisterAgentHandlerFuncs()[cfg.Handler]
	if !known {
		return nil, fmt.Errorf("unknown handler %q", cfg.Handler)
	}
	agentHandler, err := newHandler(cfg)
	if err != nil {
		return nil, err
	}
	podSelector, err := labels.Parse(cfg.Selector)
	if err != nil {
		return nil, err
	}
	nodeSelector, err := labels.Parse(cfg.NodeSelector)
	if err != nil {
		return nil, err
	}
	return &Agent{Agent: cfg, podSelector: podSelector, nodeSelector: nodeSelector, handler: agentHandler}, nil
}

// PodSelector selects the agent's pods within its namespace.
func (a *Agent) PodSelector() labels.Selector { return a.podSelector }

// MatchesPod reports whether the pod is one of the agent's. The namespace has to match too,
// or any tenant could hide a dead agent with a pod that has the same labels.
func (a *Agent) MatchesPod(pod *corev1.Pod) bool {
	if pod.Namespace != a.Namespace || !a.podSelector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	if a.DaemonSet == "" {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet" && owner.Name == a.DaemonSet
}

func (a *Agent) matchesDaemonSet(set *appsv1.DaemonSet) bool {
	nameMatches := a.DaemonSet == "" || set.Name == a.DaemonSet
	return nameMatches && a.podSelector.Matches(labels.Set(set.Spec.Template.Labels))
}

// SelectsNode reports whether the node matches nodeSelector, has not opted out and is not being deleted.
func (a *Agent) SelectsNode(node *corev1.Node) bool {
	if node.DeletionTimestamp != nil || node.Labels[OptOutLabel] == "true" {
		return false
	}
	return a.nodeSelector.Matches(labels.Set(node.Labels))
}

// BadCondition returns the first of the agent's nodeConditions that the node has.
func (a *Agent) BadCondition(node *corev1.Node) (settings.NodeCondition, bool) {
	for _, bad := range a.NodeConditions {
		for _, condition := range node.Status.Conditions {
			if condition.Type == bad.Type && condition.Status == bad.Status {
				return bad, true
			}
		}
	}
	return settings.NodeCondition{}, false
}

// MissingDevices describes the first of the agent's devices of which the node does not offer all. It is empty if there is none.
func (a *Agent) MissingDevices(node *corev1.Node) string {
	for _, name := range a.Devices {
		has := node.Status.Capacity[name]
		offers := node.Status.Allocatable[name]
		if has.IsZero() {
			return fmt.Sprintf("the node offers no %s", name)
		}
		if offers.Cmp(has) < 0 {
			return fmt.Sprintf("the node offers only %s of its %s %s", &offers, &has, name)
		}
	}
	// A plugin that has started again may not list a dead device at all.
	if len(a.Devices) > 0 && nodes.HasUnhealthyAgent(node) {
		if had, has := ReadRecords(node)[a.Name].Devices, a.deviceCapacity(node); has < had {
			return fmt.Sprintf("the node has only %d of the %d devices that it had before the restart", has, had)
		}
	}
	return ""
}

func (a *Agent) deviceCapacity(node *corev1.Node) (total int64) {
	for _, name := range a.Devices {
		capacity := node.Status.Capacity[name]
		total += capacity.Value()
	}
	return total
}

// Taints returns the taints that the agent's handler wants on a node where the agent has failed.
func (a *Agent) Taints(node *corev1.Node) handler.CNRTaintItem {
	taints, wanted := a.handler.GetCNRTaintInfo(node)
	if !wanted {
		return handler.CNRTaintItem{}
	}
	return taints
}
