package module

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Node is a node and its pods that have not finished. The pods are trimmed, as those in the daemon's cache are.
type Node struct {
	*corev1.Node
	Pods []*corev1.Pod
}

// PodsToEvict leaves out the pods that "kubectl drain --ignore-daemonsets" leaves alone, and those that are going anyway.
func (n Node) PodsToEvict() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(n.Pods), func(pod *corev1.Pod) bool { return !Movable(pod) })
}

// Movable says that a pod could be evicted, and run on another node.
func Movable(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return pod.DeletionTimestamp == nil && !static && (owner == nil || owner.Kind != "DaemonSet")
}

// Severity says how much an effect of a drain matters.
type Severity string

// These are the severities, from the least to the most.
const (
	// Harmless effects are only good to know.
	Harmless Severity = "note"
	// Waits holds the drain up for a time, and ends by itself.
	Waits Severity = "waits"
	// Harms lets the drain go through, and stops some workload.
	Harms Severity = "harms"
	// Blocks holds the drain up until somebody acts.
	Blocks Severity = "blocks"
)

// Effect is one thing that draining a node would do, or meet.
type Effect struct {
	Severity Severity `json:"severity"`
	Text     string   `json:"text"`
	// Weight compares effects of one severity, as the number of apps does for a wait. It is at least 1.
	Weight int `json:"weight"`
	// LosesData says that data would be lost if the node were removed without the drain.
	LosesData bool `json:"losesData,omitempty"`
}

// Drain is the question of what draining some nodes would do. Each module adds the effects that it knows of.
type Drain struct {
	Nodes []Node
	// OnlyTheseNodes asks for a quick answer, which leaves out what takes a read of the whole cluster.
	OnlyTheseNodes bool
	// Effects is by node name.
	Effects map[string][]Effect
	// Guarded has the budgets, as namespace/name, whose effects a module has described itself.
	Guarded []string
}

// Add adds an effect.
func (d *Drain) Add(node string, effect Effect) {
	if d.Effects == nil {
		d.Effects = map[string][]Effect{}
	}
	effect.Weight = max(1, effect.Weight)
	d.Effects[node] = append(d.Effects[node], effect)
}

// Addf adds an effect of weight 1.
func (d *Drain) Addf(node string, severity Severity, format string, args ...any) {
	d.Add(node, Effect{Severity: severity, Text: fmt.Sprintf(format, args...)})
}

// WithPods reads the pods of some nodes.
func (c Cluster) WithPods(ctx context.Context, nodes []*corev1.Node) ([]Node, error) {
	const parallelReads = 8
	all := make([]Node, len(nodes))
	var reading errgroup.Group
	reading.SetLimit(parallelReads)
	for i, node := range nodes {
		reading.Go(func() error {
			pods, err := c.PodsOn(ctx, node.Name)
			all[i] = Node{Node: node, Pods: pods}
			return err
		})
	}
	return all, reading.Wait()
}
