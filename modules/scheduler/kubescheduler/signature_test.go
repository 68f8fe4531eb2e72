package kubescheduler

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestALabelIsSignedForAsLongAsARuleSelectsIt(t *testing.T) {
	byValue := corev1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "x"}}}
	byExpression := corev1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "id"}}}}
	near := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "near"}, Spec: corev1.PodSpec{Affinity: &corev1.Affinity{
		PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{byValue, {}}},
	}}}
	apart := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "apart"}, Spec: corev1.PodSpec{Affinity: &corev1.Affinity{
		PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{PodAffinityTerm: byValue}, {PodAffinityTerm: byExpression}},
		},
	}}}
	subject := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "a", "id": "1", "role": "r"}}}

	selected := newSelectedLabels()
	events := selected.handler()
	for i, step := range []struct {
		do   func()
		want string
	}{
		{func() { events.OnAdd(subject, false) }, "map[]"},
		{func() { events.OnAdd(near, false) }, "map[app:a]"},
		{func() { events.OnAdd(apart, false) }, "map[app:a id:1]"},
		{func() { events.OnDelete(toolscache.DeletedFinalStateUnknown{Obj: apart}) }, "map[app:a]"},
		{func() { events.OnDelete(near) }, "map[]"},
	} {
		step.do()
		if got := fmt.Sprint(selected.of(subject)); got != step.want {
			t.Errorf("step %d: signed %s, want %s", i, got, step.want)
		}
	}
}
