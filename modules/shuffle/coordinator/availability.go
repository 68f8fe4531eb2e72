package coordinator

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// serviceLabel is what all coordinators of one service have in common. Its value is the service's name.
const serviceLabel = "keelson.io/coordinator-of"

// Improve adds what the spec does not ask for. It reaches pods with the user's next rollout.
func Improve(template *corev1.PodTemplateSpec, rss *v1alpha1.RemoteShuffleService) {
	workload.StopJVMFirst(&template.Spec.Containers[0], "coordinator.pid")
	template.Labels[serviceLabel] = rss.Name
	if len(template.Spec.TopologySpreadConstraints) > 0 {
		return
	}
	// It is only a preference, so that a cluster with one node still runs them all.
	template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew:           1,
		TopologyKey:       corev1.LabelHostname,
		WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector:     &metav1.LabelSelector{MatchLabels: map[string]string{serviceLabel: rss.Name}},
	}}
}

// GeneratePDB lets the given number of the coordinators' pods be evicted at once.
func GeneratePDB(rss *v1alpha1.RemoteShuffleService, evictions int32) *policyv1.PodDisruptionBudget {
	c := &rss.Spec.Coordinator
	// Adopted pods lack serviceLabel, so the selector lists the Deployments.
	anyCoordinator := metav1.LabelSelectorRequirement{Key: "app", Operator: metav1.LabelSelectorOpIn}
	for i := range c.Deployments() {
		anyCoordinator.Values = append(anyCoordinator.Values, GenerateNameByIndex(rss, i))
	}
	pods := int32(c.Deployments()) * c.Size()
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: workload.Meta(rss, GenerateName(rss)),
		Spec: policyv1.PodDisruptionBudgetSpec{
			// maxUnavailable would not count a Deployment that has no pod at the moment.
			MinAvailable:               new(intstr.FromInt32(max(0, pods-evictions))),
			Selector:                   &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{anyCoordinator}},
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}
