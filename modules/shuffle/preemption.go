package shuffle

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// preemptionRetry is sent as Retry-After. kube-scheduler does not back off when a victim's deletion fails, but
// client-go honours that header ten times over, and the scheduler stays with its victim meanwhile.
const preemptionRetry = 2

// nominatedField indexes the pods that wait for a node by the node that they are nominated for.
const nominatedField = "shuffle.nominatedNode"

func indexWaitingPods(indexer client.FieldIndexer) error {
	return indexer.IndexField(context.Background(), &corev1.Pod{}, nominatedField, func(obj client.Object) []string {
		if pod := obj.(*corev1.Pod); waitsForNode(pod) && pod.Status.NominatedNodeName != "" {
			return []string{pod.Status.NominatedNodeName}
		}
		return nil
	})
}

func waitsForNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil
}

// beingPreempted goes by the condition that a scheduler puts on its victim before it deletes it.
func beingPreempted(pod *corev1.Pod) bool {
	_, condition := podutil.GetPodCondition(&pod.Status, corev1.DisruptionTarget)
	return condition != nil && condition.Status == corev1.ConditionTrue && condition.Reason == corev1.PodReasonPreemptionByScheduler
}

// requestForPreemption starts a drain if that can help the pod that wants the server's place, and says what it did.
func (g *guard) requestForPreemption(ctx context.Context, m member, rss *v1alpha1.RemoteShuffleService) (progress string, _ error) {
	// A scheduler that is refused tries other victims. It prefers a released one, which no disruption budget covers.
	for _, d := range rss.Status.Drains {
		if d.Cause == v1alpha1.CausePreempted && d.UID != m.UID {
			return "servers are preempted one at a time, and " + d.Pod + " is draining", nil
		}
	}
	var nominated corev1.PodList
	if err := g.cache.List(ctx, &nominated, client.MatchingFields{nominatedField: m.Spec.NodeName}); err != nil {
		return "", err
	}
	i := slices.IndexFunc(nominated.Items, func(pod corev1.Pod) bool { return mayPreempt(&pod, m.Pod) })
	if i < 0 {
		return "it is preempted only for a pod that is nominated for its node and is newer than the server; evict it to drain it anyway", nil
	}
	const starting = "a drain is starting"
	record := preemptorRecord(&nominated.Items[i])
	if m.Annotations[preemptorAnnotation] == record {
		return starting, nil
	}
	return starting, g.annotate(ctx, m, preemptorAnnotation, record)
}

// mayPreempt is false for a server that got its place while the preemptor was already waiting. The server's
// replacement would get it again, as when two schedulers share the node, and so be restarted without end.
func mayPreempt(preemptor, victim *corev1.Pod) bool {
	higher := corev1helpers.PodPriority(preemptor) > corev1helpers.PodPriority(victim)
	return higher && !preemptor.CreationTimestamp.Before(&victim.CreationTimestamp)
}

func preemptorRecord(pod *corev1.Pod) string {
	return pod.Namespace + "/" + pod.Name + "/" + string(pod.UID)
}

// preemptorWaits reports whether the pod for which a server was to be preempted still needs a node.
func preemptorWaits(ctx context.Context, cache client.Reader, victim *corev1.Pod) (bool, error) {
	record := victim.Annotations[preemptorAnnotation]
	parts := strings.Split(record, "/")
	if len(parts) != 3 {
		return false, nil
	}
	preemptor := &corev1.Pod{}
	if err := cache.Get(ctx, client.ObjectKey{Namespace: parts[0], Name: parts[1]}, preemptor); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	// The nomination may move between victims while one drains, but it is cleared when none would help.
	return preemptorRecord(preemptor) == record && waitsForNode(preemptor) && preemptor.Status.NominatedNodeName != "", nil
}
