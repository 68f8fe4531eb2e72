package command

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
)

const (
	// mostMovesTried bounds the search where other nodes have no room for what would move.
	mostMovesTried = 50
	// mostPlainPodsTried bounds how many of the pods that could be background are candidates for a move.
	mostPlainPodsTried = 1000
)

// moves is some pods that leave their zones on one node, and find room elsewhere.
type moves struct {
	Node string   `json:"node"`
	Pods []string `json:"pods"`
}

// fewestMoves is for nodes that are full. It returns nil if it finds no way to make room for one more copy.
func (f filler) fewestMoves(ctx context.Context, nodes []fwk.NodeInfo) (*moves, error) {
	type candidate struct {
		node string
		pods []*corev1.Pod
	}
	var candidates []candidate
	singles := 0
	for _, node := range nodes {
		// Moving large pods takes the fewest moves, but small ones find room more easily.
		largestFirst := kubescheduler.LargestFirst(movableOn(node))
		smallestFirst := slices.Clone(largestFirst)
		slices.Reverse(smallestFirst)
		for _, order := range [][]*corev1.Pod{smallestFirst, largestFirst} {
			pods := f.inTheWay(ctx, node, order)
			if len(pods) == 0 {
				break
			}
			candidates = append(candidates, candidate{node: node.Node().Name, pods: pods})
			// No other node can do with fewer.
			if len(pods) == 1 {
				singles++
			}
		}
		if singles >= mostMovesTried {
			break
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return len(a.pods) - len(b.pods) })
	for _, c := range candidates[:min(len(candidates), mostMovesTried)] {
		possible, err := f.canMove(ctx, c.node, c.pods)
		if err != nil {
			return nil, err
		}
		if possible {
			found := &moves{Node: c.node}
			for _, pod := range c.pods {
				found.Pods = append(found.Pods, module.NameOf(pod))
			}
			return found, nil
		}
	}
	return nil, nil
}

func movableOn(node fwk.NodeInfo) (movable []*corev1.Pod) {
	for _, info := range node.GetPods() {
		pod := info.GetPod()
		// Copies and sums have no time of creation. A pod with rules about others may need some of the background.
		if module.Movable(pod) && !pod.CreationTimestamp.IsZero() && len(requiredSelectors(pod)) == 0 {
			movable = append(movable, pod)
		}
	}
	return movable
}

// inTheWay chooses as preemption does. It takes the pods off the node, and puts back, in order, each that leaves room.
func (f filler) inTheWay(ctx context.Context, node fwk.NodeInfo, movable []*corev1.Pod) (pods []*corev1.Pod) {
	putBack := make([]func(), len(movable))
	for i, pod := range movable {
		putBack[i] = f.simulator.Remove(ctx, pod)
	}
	attempt := f.try(ctx)
	fits := func() bool {
		if f.looksAtOtherPods() {
			attempt = f.try(ctx)
		}
		return attempt.On(ctx, node).IsSuccess()
	}
	if !fits() {
		undoAll(putBack)
		return nil
	}
	var stillGone []func()
	for i, pod := range movable {
		putBack[i]()
		if !fits() {
			pods = append(pods, pod)
			stillGone = append(stillGone, f.simulator.Remove(ctx, pod))
		}
	}
	undoAll(stillGone)
	return pods
}

// canMove reports whether the pods find nodes once a copy has taken their place.
func (f filler) canMove(ctx context.Context, node string, pods []*corev1.Pod) (bool, error) {
	var undos []func()
	defer func() { undoAll(undos) }()
	for _, pod := range pods {
		undos = append(undos, f.simulator.Remove(ctx, pod))
	}
	undos = append(undos, f.try(ctx).Add(ctx, node))
	for _, pod := range kubescheduler.LargestFirst(pods) {
		to, _, undo, err := f.simulator.Place(ctx, replacementOf(pod))
		undos = append(undos, undo)
		if to == "" {
			return false, err
		}
	}
	return true, nil
}
