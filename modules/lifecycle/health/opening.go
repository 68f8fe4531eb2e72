package health

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// An agent may depend on another DaemonSet, as a GPU plugin does on its driver. If that one's pod is deleted to repair
// the node, and does not tolerate our taint, it never comes back. So the taint is lifted until the pod is on the node.

// openTime is the longest that the taint is lifted for. A DaemonSet whose pod cannot be placed must not keep the node open.
const openTime = 30 * time.Second

// NeedsDaemonSets reports whether NoteDaemonSets could change anything for the node.
func (n NodeStatus) NeedsDaemonSets() bool {
	return slices.ContainsFunc(n.Agents, func(a AgentStatus) bool { return !a.works() && n.Stored[a.Agent.Name].Tainted })
}

// NoteDaemonSets finds those that lack their pod on the node only because of our taint. It takes all of the cluster's, and the node's pods.
func (n NodeStatus) NoteDaemonSets(all []appsv1.DaemonSet, pods []*corev1.Pod) {
	for i := range n.Agents {
		agent := &n.Agents[i]
		var names []string
		for j := range all {
			set := &all[j]
			if !agent.works() && !hasPodOf(set, pods) && keptOut(set, n.Node, agent.Agent) {
				names = append(names, set.Namespace+"/"+set.Name)
			}
		}
		slices.Sort(names)
		agent.KeptOut = strings.Join(names, ", ")
	}
}

func hasPodOf(set *appsv1.DaemonSet, pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, set) && !podutil.IsPodTerminal(pod) })
}

func keptOut(set *appsv1.DaemonSet, node *corev1.Node, agent *Agent) bool {
	only := []*appsv1.DaemonSet{set}
	return set.DeletionTimestamp == nil && shouldRun(only, node, nil) && !shouldRun(only, node, agent.Taints(node).NodeTaints)
}

// chooseOpening reports whether the taint is lifted now. That happens once for each time that a DaemonSet's pod goes missing.
func (d *Decision) chooseOpening(a *AgentDecision, now time.Time) (open bool) {
	// An agent in a crash loop works now and then, and must not get the node opened at each crash.
	if a.works() {
		return false
	}
	known := strings.Split(a.Record.OpenedFor, ", ")
	isNew := func(name string) bool { return !slices.Contains(known, name) }
	a.Record.OpenedFor = a.KeptOut
	switch {
	case a.KeptOut == "":
		a.Record.OpenedAt = time.Time{}
		return false
	case slices.ContainsFunc(strings.Split(a.KeptOut, ", "), isNew):
		a.Record.OpenedAt = now
	}
	closesAt := a.Record.OpenedAt.Add(openTime)
	d.wakeAt(closesAt, now)
	return now.Before(closesAt)
}
