package sandboxtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// CreatePod creates the pod in a namespace.
func CreatePod(t *testing.T, c *Cluster, namespace string, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	pod.Namespace = namespace
	pod.UID = ""
	Must(t, c.Create(t.Context(), pod))
	return pod
}

// AwaitPhase waits for the pod to reach a phase, and updates it in place.
func AwaitPhase(t *testing.T, c *Cluster, pod *corev1.Pod, phase corev1.PodPhase) {
	t.Helper()
	Eventually(t, func() error {
		*pod = *Read[corev1.Pod](t, c, pod.Namespace, pod.Name)
		what := fmt.Sprintf("the phase of %s (%s %s)", pod.Name, pod.Status.Reason, WhyPending(pod))
		return Want(what, pod.Status.Phase, phase)
	})
}

// WhyPending returns the message of the pod's PodScheduled condition.
func WhyPending(pod *corev1.Pod) string {
	if _, condition := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled); condition != nil {
		return condition.Message
	}
	return ""
}

// AwaitUnschedulable waits for the scheduler's reason for not placing the pod to say all of parts.
func AwaitUnschedulable(t *testing.T, c *Cluster, pod *corev1.Pod, parts ...string) {
	t.Helper()
	Eventually(t, func() error {
		return Contains(WhyPending(Read[corev1.Pod](t, c, pod.Namespace, pod.Name)), parts...)
	})
}

// OnNode gives the pod a node selector for one node.
func OnNode(node string, pod *corev1.Pod) *corev1.Pod {
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	return pod
}

// BudgetFor returns a PodDisruptionBudget that keeps one pod with the label app.
func BudgetFor(namespace, name, app string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(1)),
			Selector:     &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		},
	}
}

// FileOf writes a pod as its author would have it, before any default.
func FileOf(t *testing.T, pod *corev1.Pod) string {
	pod = pod.DeepCopy()
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	pod.UID = ""
	data, err := json.Marshal(pod)
	Must(t, err)
	path := filepath.Join(t.TempDir(), "pod.json")
	Must(t, os.WriteFile(path, data, 0o600))
	return path
}
