package webhook

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

const (
	drainStarting = "a drain is starting"
	// preemptionRetrySeconds is sent as Retry-After. kube-scheduler does not back off when a victim's deletion fails.
	// But client-go honours that header up to ten times, and the scheduler stays with its victim meanwhile.
	preemptionRetrySeconds = 2
	// nominatedNodeIndex finds the pods that wait for a node, by the node for which they are nominated.
	nominatedNodeIndex = "shuffle.nominatedNode"
)

func indexNominatedPods(indexer client.FieldIndexer) error {
	return indexer.IndexField(context.Background(), &corev1.Pod{}, nominatedNodeIndex, func(obj client.Object) []string {
		pod := obj.(*corev1.Pod)
		if !drain.WaitsForNominatedNode(pod) {
			return nil
		}
		return []string{pod.Status.NominatedNodeName}
	})
}

// requestDrain notes on the pod that someone wants it gone. The controller drains the server while the note is
// recent, so retries renew it.
func (g *guard) requestDrain(ctx context.Context, s observed.Server, rss *v1alpha1.RemoteShuffleService) error {
	now := g.clock.Now()
	renewAfter := min(rss.Spec.ShuffleServer.AbandonAfter(), drain.LastServerRequestTTL) / 10
	if now.Sub(s.RemovalRequestedAt()) < renewAfter {
		return nil
	}
	return g.annotate(ctx, s.Pod, server.RequestedAnnotation, now.UTC().Format(time.RFC3339Nano))
}

// requestDrainForPreemption asks for a drain if that can help the pod that wants the server's place.
// It returns the text for the refusal.
func (g *guard) requestDrainForPreemption(ctx context.Context, s observed.Server, rss *v1alpha1.RemoteShuffleService) (string, error) {
	// A scheduler that is refused tries other victims. It prefers a released one, which no disruption budget covers.
	for _, d := range rss.Status.Drains {
		if d.Cause == v1alpha1.CausePreempted && d.UID != s.UID {
			return "servers are preempted one at a time, and " + d.Pod + " is draining", nil
		}
	}
	var nominated corev1.PodList
	if err := g.cache.List(ctx, &nominated, client.MatchingFields{nominatedNodeIndex: s.Spec.NodeName}); err != nil {
		return "", err
	}
	i := slices.IndexFunc(nominated.Items, func(pod corev1.Pod) bool { return drain.MayPreempt(&pod, s.Pod) })
	if i < 0 {
		return "it is preempted only for a pod that is nominated for its node and is newer than the server; " +
			"evict it to drain it anyway", nil
	}
	preemptor := drain.PreemptorID(&nominated.Items[i])
	if s.Annotations[server.PreemptorAnnotation] == preemptor {
		return drainStarting, nil
	}
	err := g.annotate(ctx, s.Pod, server.PreemptorAnnotation, preemptor)
	return drainStarting, err
}

func (g *guard) annotate(ctx context.Context, pod *corev1.Pod, key, value string) error {
	// The UID makes the patch fail if the pod has been replaced.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, pod.UID, key, value)
	_, err := g.kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return err
	}
	g.actions.V(1).Record(pod, "Annotate", "its removal was refused until it is drained", "annotation", key)
	return nil
}
