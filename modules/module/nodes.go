package module

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

// Nodes is in order of name. The nodes lack their lists of images, which are most of their size.
func (c Cluster) Nodes(ctx context.Context, selector labels.Selector) (nodes []*corev1.Node, _ error) {
	err := EachPage(ctx, c, func(page *corev1.NodeList) {
		for i := range page.Items {
			node := &page.Items[i]
			node.ManagedFields = nil
			node.Status.Images = nil
			nodes = append(nodes, node)
		}
	}, client.MatchingLabelsSelector{Selector: selector})
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, err
}
