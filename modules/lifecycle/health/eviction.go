package health

import (
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// Candidate is a pod that an agent's handler selects for eviction.
type Candidate struct {
	Pod *corev1.Pod
	// Status is that of the agent whose failure asks for the eviction.
	Status AgentStatus
	// ToleratesTaint says that the pod was created after evictAfter had passed, and tolerates
	// our taints. It must not be evicted: its replacement could land here again, without end.
	ToleratesTaint bool
}

// Candidates returns the pods that are due for eviction, out of all the pods of the node.
// It judges each agent again by the node and the pods that it is given, so that the caller
// can confirm a decision with a live read. agents is every configured agent.
func (n NodeDecision) Candidates(agents []*Agent, node *corev1.Node, pods []*corev1.Pod) []Candidate {
	evictable := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !Evictable(agents, pod) })
	var candidates []Candidate
	for _, decision := range n.Agents {
		agent := decision.Agent
		if !decision.Evict || !agent.SelectsNode(node) {
			continue
		}
		status := agent.StatusOn(node, pods)
		selected, found := agent.handler.GetEvictionInfo(node, evictable)
		if !status.Down() || !found {
			continue
		}
		// A creationTimestamp has whole seconds.
		due := decision.Record.DownSince.Add(agent.EvictAfter.Duration).Truncate(time.Second)
		for _, pod := range selected.Pods {
			createdSinceDue := !pod.CreationTimestamp.Time.Before(due)
			candidates = append(candidates, Candidate{
				Pod:            pod,
				Status:         status,
				ToleratesTaint: createdSinceDue && toleratesTaints(pod, agent, node),
			})
		}
	}
	return candidates
}

// Evictable is false for the pods that are never evicted, whatever a handler says.
func Evictable(agents []*Agent, pod *corev1.Pod) bool {
	if pod.DeletionTimestamp != nil || podutil.IsPodTerminal(pod) {
		return false
	}
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		return false
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "DaemonSet" {
		return false
	}
	return !slices.ContainsFunc(agents, func(a *Agent) bool { return a.MatchesPod(pod) })
}

// toleratesTaints reports whether the agent's handler has taints, and the pod tolerates them all.
func toleratesTaints(pod *corev1.Pod, agent *Agent, node *corev1.Node) bool {
	wanted := agent.Taints(node)
	taints := slices.Clone(wanted.NodeTaints)
	for _, taint := range wanted.Taints {
		taints = append(taints, taint.Taint)
	}
	for _, taint := range taints {
		if !schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, false) {
			return false
		}
	}
	return len(taints) > 0
}
