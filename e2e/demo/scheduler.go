package demo

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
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
