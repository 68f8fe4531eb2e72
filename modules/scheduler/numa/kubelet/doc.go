// Package kubelet predicts whether a node's topology, CPU, memory and device managers
// will admit a pod, and in which NUMA zones. It calls no API and keeps no state.
//
// Reports are late and incomplete, so every amount is an Interval. Where an interval leaves
// one of the kubelet's decisions open, the model tries both answers. A pod counts as admitted
// only if it is admitted under every combination of answers.
//
// Start at Machine.Admit. docs/design/numa.md has a worked example, and maps each part of the
// model to the kubelet function that it mirrors.
package kubelet
