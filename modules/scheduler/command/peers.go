package command

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// maxPeers is how many nodes can be read one by one in a small part of the time that the whole cluster takes.
const maxPeers = 8

// peersOf returns some nodes on which a pod of the given node can be tried without reading any others.
//
// A pod on a third node can keep it out of a whole topology domain, which any label may define. So each of a peer's labels
// must either be one that the node has too, under which the pod runs already, or one that no other node has.
func peersOf(node *corev1.Node, all []*corev1.Node) []*corev1.Node {
	type label struct{ key, value string }
	uses := map[label]int{}
	for _, other := range all {
		for key, value := range other.Labels {
			uses[label{key: key, value: value}]++
		}
	}
	peers := slices.DeleteFunc(slices.Clone(all), func(other *corev1.Node) bool {
		for key, value := range other.Labels {
			if own, has := node.Labels[key]; (!has || own != value) && uses[label{key: key, value: value}] > 1 {
				return true
			}
		}
		sameTaints := slices.EqualFunc(lastingTaints(other), lastingTaints(node), func(a, b corev1.Taint) bool { return a.MatchTaint(&b) })
		return other.Name == node.Name || other.Spec.Unschedulable || !sameTaints
	})
	// Nodes with neighbouring names are often of one age, and so are equally full.
	var sample []*corev1.Node
	for group := range slices.Chunk(peers, len(peers)/maxPeers+1) {
		sample = append(sample, group[0])
	}
	return sample
}

// lastingTaints leaves out that of a cordon, which a node often has before its drain.
func lastingTaints(node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable })
}

// dependsOnOtherNodes reports whether the pod's own rules make its fit on one node depend on the pods of others.
func dependsOnOtherNodes(pod *corev1.Pod) bool {
	return len(requiredSelectors(pod)) > 0
}
