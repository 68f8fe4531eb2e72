package command

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pluginsv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/gangs"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
)

// readGang returns a registry that knows the PodGroups of one namespace, and the given pods.
func readGang(ctx context.Context, cluster module.Cluster, key gangs.Key, pods []*corev1.Pod) (*gangs.Registry, error) {
	registry := gangs.NewRegistry(func(string) bool { return true }, clock.RealClock{})
	var nobody toolscache.ResourceEventHandlerFuncs
	registry.DeliverGroupsTo(nobody)
	for _, pod := range pods {
		registry.PodEvents(nobody).OnAdd(pod, true)
	}
	if key.OfPlugins() {
		return registry, module.EachPage(ctx, cluster, func(page *pluginsv1alpha1.PodGroupList) {
			for i := range page.Items {
				registry.SetPlugins(&page.Items[i])
			}
		}, client.InNamespace(key.Namespace))
	}
	return registry, module.EachPage(ctx, cluster, func(page *schedulingv1beta1.PodGroupList) {
		for i := range page.Items {
			registry.SetNative(&page.Items[i])
		}
	}, client.InNamespace(key.Namespace))
}

// whyGangIsNotTried reads only the pod's namespace. It is empty if that does not tell.
func whyGangIsNotTried(ctx context.Context, cluster module.Cluster, pod *corev1.Pod) string {
	key, named := gangs.KeyOf(pod)
	var events corev1.EventList
	about := client.MatchingFields{"involvedObject.uid": string(pod.UID), "reason": gangs.WaitingReason}
	if !named || cluster.List(ctx, &events, client.InNamespace(pod.Namespace), about) != nil || len(events.Items) == 0 {
		if named {
			return "it waits for the other members of " + key.String()
		}
		return ""
	}
	return slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.EventTime.Compare(b.EventTime.Time) }).Message
}

// unboundGangOf is empty for a pod that is in no gang.
func (s *snapshot) unboundGangOf(pod *corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(s.gangOf(pod), func(member *corev1.Pod) bool { return member.Spec.NodeName != "" })
}

func (s *snapshot) gangOf(pod *corev1.Pod) (members []*corev1.Pod) {
	key, named := gangs.KeyOf(pod)
	if !named {
		return nil
	}
	for _, other := range s.pods {
		if otherKey, _ := gangs.KeyOf(other); otherKey == key && other.DeletionTimestamp == nil && s.schedules(other) {
			members = append(members, other)
		}
	}
	return members
}

// whyGangWaits is empty if the pod is in no gang, or if the gang fits. For a pod that
// does not fit by itself, it says only what keeps the scheduler from trying the gang.
func (s *snapshot) whyGangWaits(ctx context.Context, simulator *kubescheduler.Simulator, pod *corev1.Pod, fits bool) (string, error) {
	key, named := gangs.KeyOf(pod)
	if !named || !s.schedules(pod) || pod.Spec.NodeName != "" || len(pod.Spec.SchedulingGates) > 0 {
		return "", nil
	}
	registry, err := readGang(ctx, s.cluster, key, s.gangOf(pod))
	if err != nil {
		return "", err
	}
	if reason := registry.WhyNotTried(key); reason != "" || !fits {
		return reason, nil
	}
	standing := registry.Standing(key)
	members := kubescheduler.LargestFirst(s.unboundGangOf(pod))
	if shortage := standing.Shortage(key, members, simulator.Nodes()); shortage != "" {
		return shortage, nil
	}
	for _, member := range members {
		if refusal := simulator.Try(ctx, member).Refusal; refusal != nil {
			return "member " + member.Name + " of " + key.String() + " is held back: " + refusal.Message(), nil
		}
	}
	var cause string
	fitting := standing.Bound
	for _, member := range members {
		node, why, undo, err := simulator.Place(ctx, member)
		defer undo()
		switch {
		case err != nil:
			return "", err
		case node != "":
			fitting++
		case cause == "":
			cause = standing.Shortfall(key, fitting, member.Name) + ": " + why
		}
	}
	if fitting >= standing.MinCount {
		return "", nil
	}
	return cause, nil
}
