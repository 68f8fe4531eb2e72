package karpenter

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Taint keeps a server that keelson moves off a drifted node from coming back to it.
func Taint() corev1.Taint {
	return corev1.Taint{Key: "keelson.io/drifted", Effect: corev1.TaintEffectNoSchedule}
}

// HasTaint reports whether the node has Taint.
func HasTaint(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isTaint) }

// RemoveTaint reports whether the node had it.
func RemoveTaint(node *corev1.Node) (had bool) {
	had = HasTaint(node)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isTaint)
	return had
}

func isTaint(taint corev1.Taint) bool { return taint.Key == Taint().Key }
