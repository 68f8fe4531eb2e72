package demo

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (t *tour) scheduler(ctx context.Context) {
	t.apply(ctx, "numa.yaml")
	t.await(ctx, "two pinned pods to run", func() bool { return count(t.pods(ctx, "pinned"), corev1.PodRunning) == 2 })
	for _, pod := range t.pods(ctx, "pinned") {
		t.say("  pod %s: %s on %s", pod.Name, pod.Status.Phase, pod.Spec.NodeName)
	}
	var deployment appsv1.Deployment
	t.read(ctx, "pinned", &deployment)

	t.say("The node has 10 CPUs left, but 5 in each zone. The same pod under the default scheduler:")
	blind := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "numa-blind"},
		Spec:       deployment.Spec.Template.Spec,
	}
	blind.Spec.SchedulerName = corev1.DefaultSchedulerName
	t.do(func() error { return t.Create(ctx, blind) })
	t.await(ctx, "the kubelet's verdict", func() bool { return t.read(ctx, blind.Name, blind) && blind.Status.Phase != corev1.PodPending })
	t.say("  pod %s: %s on %s %s", blind.Name, blind.Status.Phase, blind.Spec.NodeName, blind.Status.Reason)
	if blind.Status.Phase != corev1.PodFailed {
		return
	}

	t.say("A third replica under keelson waits, and says why:")
	t.merge(ctx, &deployment, `{"spec":{"replicas":3}}`)
	t.await(ctx, "keelson's verdict", func() bool {
		for _, pod := range t.pods(ctx, "pinned") {
			_, c := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
			if c != nil && strings.Contains(c.Message, "cannot align") {
				verdict, _, _ := strings.Cut(c.Message, ". ")
				t.say("  pod %s: %s\n  %s", pod.Name, pod.Status.Phase, verdict)
				return true
			}
		}
		return false
	})
}

// gang leaves the cluster as it found it, since the later parts need its zones.
func (t *tour) gang(ctx context.Context) {
	t.apply(ctx, "gang.yaml")
	t.say("Its nodes have room for all three pods in total, but only two free zones. None is bound:")
	t.await(ctx, "keelson's verdict on the gang", func() bool {
		for _, pod := range t.pods(ctx, "trainers") {
			_, c := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
			if c == nil {
				continue
			}
			if verdict := regexp.MustCompile(`PodGroup \S+ needs \d+ members at once: \d+ fit`).FindString(c.Message); verdict != "" {
				t.say("  %s", verdict)
				return true
			}
		}
		return false
	})

	t.say("Once the Deployment has given up its zones, all three start:")
	var deployment appsv1.Deployment
	t.read(ctx, "pinned", &deployment)
	replicas := ptr.Deref(deployment.Spec.Replicas, 0)
	t.merge(ctx, &deployment, `{"spec":{"replicas":0}}`)
	t.await(ctx, "the gang to run", func() bool { return count(t.pods(ctx, "trainers"), corev1.PodRunning) == 3 })
	for _, pod := range t.pods(ctx, "trainers") {
		t.say("  pod %s: %s on %s", pod.Name, pod.Status.Phase, pod.Spec.NodeName)
	}

	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "trainers"}}
	t.do(func() error { return t.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground)) })
	t.merge(ctx, &deployment, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
	t.await(ctx, "the pinned pods to run again", func() bool { return count(t.pods(ctx, "pinned"), corev1.PodRunning) == 2 })
}
