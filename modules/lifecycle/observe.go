package lifecycle

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/nodes"
)

// observe finds each agent's state on each node.
func observe(ctx context.Context, from client.Reader, agents []*agent, all []corev1.Node, probed map[types.UID]nodes.Health) ([]observation, error) {
	observed := make([]observation, len(all))
	for i := range all {
		observed[i] = observation{node: &all[i], stored: recordsOf(&all[i]), sightings: map[*agent]sighting{}, probe: probed[all[i].UID]}
	}
	for _, a := range agents {
		ready, sets, err := observeAgent(ctx, from, a)
		if err != nil {
			return nil, err
		}
		for _, o := range observed {
			isReady, hasPod := ready[o.node.Name]
			if !a.covers(o.node) || !hasPod && !wouldRun(sets, o.node, nil) {
				continue
			}
			s := sighting{down: !isReady || a.failsCondition(o.node)}
			if !hasPod {
				want, _ := advice(o.node, []*agent{a})
				s.shutOut = !wouldRun(sets, o.node, want.NodeTaints)
			}
			o.sightings[a] = s
		}
	}
	return observed, nil
}

// observeAgent returns, for each node that has a pod of the agent, whether one is Ready.
func observeAgent(ctx context.Context, from client.Reader, a *agent) (ready map[string]bool, sets []*appsv1.DaemonSet, _ error) {
	var pods corev1.PodList
	if err := from.List(ctx, &pods, client.InNamespace(a.Namespace), client.MatchingLabelsSelector{Selector: a.pods}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, err
	}
	ready = map[string]bool{}
	for i := range pods.Items {
		if pod := &pods.Items[i]; a.is(pod) && !podutil.IsPodTerminal(pod) {
			ready[pod.Spec.NodeName] = ready[pod.Spec.NodeName] || a.isReady(pod)
		}
	}
	var list appsv1.DaemonSetList
	if err := from.List(ctx, &list, client.InNamespace(a.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, err
	}
	for i := range list.Items {
		if a.deployedBy(&list.Items[i]) {
			sets = append(sets, &list.Items[i])
		}
	}
	return ready, sets, nil
}
