package lifecycle

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/controller/daemon"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// OptOutLabel set to "true" on a Node takes it out of every agent's scope.
const OptOutLabel = "keelson.io/lifecycle-ignore"

type agent struct {
	settings.Agent
	pods, nodes labels.Selector
	handler     AgentHandler
}

func newAgents(cfg settings.Lifecycle, handlers *Handlers) (agents []*agent, _ error) {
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
	owner := metav1.GetControllerOfNoCopy(pod)
	return pod.Namespace == a.Namespace && a.pods.Matches(labels.Set(pod.Labels)) &&
		(a.DaemonSet == "" || owner != nil && owner.Kind == "DaemonSet" && owner.Name == a.DaemonSet)
}

func (a *agent) isReady(pod *corev1.Pod) bool {
	return a.is(pod) && pod.DeletionTimestamp == nil && !podutil.IsPodTerminal(pod) && podutil.IsPodReady(pod)
}

func (a *agent) failsCondition(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return slices.Contains(a.NodeConditions, settings.NodeCondition{Type: c.Type, Status: c.Status})
	})
}

func (a *agent) deployedBy(set *appsv1.DaemonSet) bool {
	return a.pods.Matches(labels.Set(set.Spec.Template.Labels)) && (a.DaemonSet == "" || set.Name == a.DaemonSet)
}

func (a *agent) covers(node *corev1.Node) bool {
	return node.DeletionTimestamp == nil && node.Labels[OptOutLabel] != "true" && a.nodes.Matches(labels.Set(node.Labels))
}

// wouldRun reports whether one of the DaemonSets would start a pod on the node if
// it had the given taints in place of ours. With no DaemonSet, that is assumed.
func wouldRun(sets []*appsv1.DaemonSet, node *corev1.Node, ours []corev1.Taint) bool {
	supposed := *node
	supposed.Annotations, supposed.Spec.Taints = maps.Clone(node.Annotations), slices.Clone(node.Spec.Taints)
	setTaints(&supposed.ObjectMeta, &supposed.Spec.Taints, ours, nodeTaintID)
	return len(sets) == 0 || slices.ContainsFunc(sets, func(set *appsv1.DaemonSet) bool {
		shouldRun, _ := daemon.NodeShouldRunDaemonPod(logr.Discard(), &supposed, set)
		return shouldRun
	})
}
