package health

import (
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/controller/daemon"

	"github.com/keelson-io/keelson/modules/lifecycle/owned"
	"github.com/keelson-io/keelson/modules/nodes"
)

// Problem is why an agent does not work on a node.
type Problem int

// With any problem except ProbeFails, the agent is down. Only an agent that is down causes evictions.
const (
	NoProblem Problem = iota
	NoPod
	PodNotReady
	BadNodeCondition
	DevicesMissing
	ProbeFails
)

// AgentStatus is how one agent is doing on one node, at this moment.
type AgentStatus struct {
	Agent   *Agent
	Problem Problem
	// Cause describes the problem for people, and names the agent's pod if there is one.
	Cause string
	// TaintBlocksAgent says that the agent has no pod here, and that our taint would keep out its next one.
	TaintBlocksAgent bool
	// Irreplaceable says that the agent's DaemonSet would start no new pod here, as when someone else has tainted the node.
	Irreplaceable bool
	// Devices is the node's capacity of the agent's devices, in all.
	Devices int64
	// KeptOut names the DaemonSets that have no pod here because of our taint. NoteDaemonSets sets it.
	KeptOut string
	// Pod is the agent's pod on the node, if it has one.
	Pod *corev1.Pod
}

func (s AgentStatus) works() bool { return s.Problem == NoProblem }

// Down reports whether the agent has no Ready pod, or the node has one of its nodeConditions or lacks some of its devices.
func (s AgentStatus) Down() bool { return s.Problem != NoProblem && s.Problem != ProbeFails }

// NodeStatus is one node, with a status for each agent that has the node in scope.
type NodeStatus struct {
	Node   *corev1.Node
	Stored Records
	Agents []AgentStatus
}

// AgentObjects holds the pods and DaemonSets of an agent's namespace that may be the agent's.
type AgentObjects struct {
	Agent      *Agent
	Pods       []corev1.Pod
	DaemonSets []appsv1.DaemonSet
}

// ProbeResult is the latest answer of one kubelet.
type ProbeResult struct {
	Health nodes.Health
	Err    error
}

// Observe finds each agent's status on each node. probes is keyed by the node's UID.
func Observe(all []corev1.Node, agents []AgentObjects, probes map[types.UID]ProbeResult) []NodeStatus {
	statuses := make([]NodeStatus, len(all))
	for i := range all {
		statuses[i] = NodeStatus{Node: &all[i], Stored: ReadRecords(&all[i])}
	}
	for _, objects := range agents {
		agent := objects.Agent
		podsByNode := objects.podsByNode()
		daemonSets := objects.daemonSets()
		for i := range statuses {
			node := statuses[i].Node
			pods := podsByNode[node.Name]
			// A start-up taint says that the node needs the agent, even if no DaemonSet would run there yet.
			inScope := agent.SelectsNode(node) && (len(pods) > 0 || agent.hasStartupTaint(node) || shouldRun(daemonSets, node, nil))
			if !inScope {
				continue
			}
			status := agent.StatusOn(node, pods)
			if status.Problem == NoPod {
				status.TaintBlocksAgent = !shouldRun(daemonSets, node, agent.Taints(node).NodeTaints)
			}
			status.Irreplaceable = !status.works() && !shouldRun(daemonSets, node, nil)
			if status.works() && agent.ProbeKubelet {
				status = withProbe(status, probes[node.UID], statuses[i].Stored[agent.Name])
			}
			statuses[i].Agents = append(statuses[i].Agents, status)
		}
	}
	return statuses
}

// StatusOn judges the agent by a node's conditions and pods. It does not consider the kubelet probe.
func (a *Agent) StatusOn(node *corev1.Node, pods []*corev1.Pod) AgentStatus {
	pod := a.bestPod(pods)
	condition, hasBadCondition := a.BadCondition(node)
	missing := a.MissingDevices(node)
	status := AgentStatus{Agent: a, Pod: pod, Devices: a.deviceCapacity(node)}
	switch {
	case pod == nil:
		status.Problem = NoPod
		status.Cause = fmt.Sprintf("no pod in namespace %s on the node matches %s", a.Namespace, a.Selector)
	case pod.DeletionTimestamp != nil:
		status.Problem = PodNotReady
		status.Cause = fmt.Sprintf("pod %s/%s is terminating", pod.Namespace, pod.Name)
	case !podutil.IsPodReady(pod):
		status.Problem = PodNotReady
		status.Cause = fmt.Sprintf("pod %s/%s is not Ready", pod.Namespace, pod.Name)
	case hasBadCondition:
		status.Problem = BadNodeCondition
		status.Cause = fmt.Sprintf("pod %s/%s is Ready, but the node has condition %s=%s",
			pod.Namespace, pod.Name, condition.Type, condition.Status)
	case missing != "":
		status.Problem = DevicesMissing
		status.Cause = fmt.Sprintf("pod %s/%s is Ready, but %s", pod.Namespace, pod.Name, missing)
	}
	return status
}

// bestPod returns a Ready pod of the agent, or else any that has not finished, or else nil.
func (a *Agent) bestPod(pods []*corev1.Pod) *corev1.Pod {
	var best *corev1.Pod
	for _, pod := range pods {
		if !a.MatchesPod(pod) || podutil.IsPodTerminal(pod) {
			continue
		}
		if pod.DeletionTimestamp == nil && podutil.IsPodReady(pod) {
			return pod
		}
		best = pod
	}
	return best
}

// withProbe adds the kubelet probe to the status of an agent that otherwise works.
func withProbe(status AgentStatus, probe ProbeResult, stored Record) AgentStatus {
	// A new leader has not probed yet, and a command never does. Both go by what the last leader found.
	failedEarlier := probe.Health == nodes.NotProbed && stored.onlyProbeFails()
	if probe.Health != nodes.Unhealthy && !failedEarlier {
		return status
	}
	pod := status.Pod
	status.Problem = ProbeFails
	status.Cause = fmt.Sprintf("pod %s/%s is Ready, but the kubelet probe fails", pod.Namespace, pod.Name)
	if probe.Err != nil {
		status.Cause += ": " + probe.Err.Error()
	}
	return status
}

func (o AgentObjects) podsByNode() map[string][]*corev1.Pod {
	byNode := map[string][]*corev1.Pod{}
	for i := range o.Pods {
		pod := &o.Pods[i]
		if o.Agent.MatchesPod(pod) && !podutil.IsPodTerminal(pod) {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
		}
	}
	return byNode
}

func (o AgentObjects) daemonSets() []*appsv1.DaemonSet {
	var sets []*appsv1.DaemonSet
	for i := range o.DaemonSets {
		if o.Agent.matchesDaemonSet(&o.DaemonSets[i]) {
			sets = append(sets, &o.DaemonSets[i])
		}
	}
	return sets
}

// shouldRun reports whether one of the DaemonSets would start a pod on the node, if the
// node had the given taints in place of ours. An agent with no DaemonSet should run everywhere.
func shouldRun(sets []*appsv1.DaemonSet, node *corev1.Node, ourTaints []corev1.Taint) bool {
	if len(sets) == 0 {
		return true
	}
	retainted, _ := owned.WithNodeTaints(node, ourTaints)
	return slices.ContainsFunc(sets, func(set *appsv1.DaemonSet) bool {
		run, _ := daemon.NodeShouldRunDaemonPod(logr.Discard(), retainted, set)
		return run
	})
}
