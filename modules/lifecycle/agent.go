package lifecycle

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/controller/daemon"

	"github.com/keelson-io/keelson/config"
)

type agent struct {
	config.Agent
	pods, nodes labels.Selector
	handler     AgentHandler
}

func newAgents(cfg config.Lifecycle, handlers *Handlers) (agents []*agent, _ error) {
	for _, c := range cfg.Agents {
		init, known := handlers.GetRegisterAgentHandlerFuncs()[c.Handler]
		if !known {
			return nil, fmt.Errorf("agent %s: unknown handler %q", c.Name, c.Handler)
		}
		handler, initErr := init(c)
		pods, podsErr := labels.Parse(c.Selector)
		nodes, nodesErr := labels.Parse(c.NodeSelector)
		if err := errors.Join(initErr, podsErr, nodesErr); err != nil {
			return nil, fmt.Errorf("agent %s: %w", c.Name, err)
		}
		agents = append(agents, &agent{Agent: c, pods: pods, nodes: nodes, handler: handler})
	}
	return agents, nil
}

// is matches the namespace too, or any tenant could hide a dead agent.
func (a *agent) is(pod *corev1.Pod) bool {
	return pod.Namespace == a.Namespace && a.pods.Matches(labels.Set(pod.Labels))
}

func (a *agent) isReady(pod *corev1.Pod) bool {
	return a.is(pod) && pod.DeletionTimestamp == nil && !podutil.IsPodTerminal(pod) && podutil.IsPodReady(pod)
}

func (a *agent) deployedBy(set *appsv1.DaemonSet) bool {
	return set.Namespace == a.Namespace && a.pods.Matches(labels.Set(set.Spec.Template.Labels))
}

// belongsOn leaves out the nodes that the agent's DaemonSets, if it has any, do not target.
func (a *agent) belongsOn(node *corev1.Node, sets []*appsv1.DaemonSet, hasPod bool) bool {
	if node.DeletionTimestamp != nil || !a.nodes.Matches(labels.Set(node.Labels)) {
		return false
	}
	return hasPod || len(sets) == 0 || slices.ContainsFunc(sets, func(set *appsv1.DaemonSet) bool {
		shouldRun, _ := daemon.NodeShouldRunDaemonPod(logr.Discard(), node, set)
		return shouldRun
	})
}
