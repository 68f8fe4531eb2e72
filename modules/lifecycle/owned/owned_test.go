package owned

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAllOfAHandlersTaintsAreAddedAndOnlyOursAreRemoved(t *testing.T) {
	theirs := corev1.Taint{Key: "theirs", Effect: corev1.TaintEffectNoSchedule}
	first := corev1.Taint{Key: "first", Effect: corev1.TaintEffectNoSchedule}
	second := corev1.Taint{Key: "second", Effect: corev1.TaintEffectNoSchedule}
	node := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{theirs}}}
	for _, step := range []struct {
		want, result []corev1.Taint
		annotation   string
	}{
		{
			want:       []corev1.Taint{first, second, theirs, first},
			result:     []corev1.Taint{theirs, first, second},
			annotation: `["first:NoSchedule","second:NoSchedule"]`,
		},
		{want: []corev1.Taint{second}, result: []corev1.Taint{theirs, second}, annotation: `["second:NoSchedule"]`},
		{want: nil, result: []corev1.Taint{theirs}},
	} {
		node, _ = WithNodeTaints(node, step.want)
		if !slices.Equal(node.Spec.Taints, step.result) || node.Annotations[TaintsAnnotation] != step.annotation {
			t.Errorf("asking for %v gives %v and %v", step.want, node.Spec.Taints, node.Annotations)
		}
	}
}

func TestATaintKeepsItsValueOnlyWhileAllAgentsAgreeOnIt(t *testing.T) {
	plain := corev1.Taint{Key: "shared", Effect: corev1.TaintEffectNoSchedule}
	mild := corev1.Taint{Key: "shared", Value: "no-drain", Effect: corev1.TaintEffectNoSchedule}
	node := &corev1.Node{}
	for _, step := range []struct {
		want   []corev1.Taint
		result corev1.Taint
	}{
		{want: []corev1.Taint{mild}, result: mild},
		{want: []corev1.Taint{mild, plain}, result: plain},
		{want: []corev1.Taint{mild, mild}, result: mild},
	} {
		node, _ = WithNodeTaints(node, step.want)
		if !slices.Equal(node.Spec.Taints, []corev1.Taint{step.result}) {
			t.Errorf("asking for %v gives %v", step.want, node.Spec.Taints)
		}
	}
}

func TestADamagedAnnotationClaimsNoTaint(t *testing.T) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{TaintsAnnotation: `["a:NoSchedule",`}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoSchedule}}},
	}
	if _, changes := WithNodeTaints(node, nil); !changes.Empty() {
		t.Errorf("the changes are %+v", changes)
	}
}

func TestOnlyLabelsThatWeCopiedAreRemoved(t *testing.T) {
	obj := &metav1.ObjectMeta{Labels: map[string]string{"theirs": "x"}}
	SetLabels(obj, map[string]string{"a": "1", "b": "2"})
	SetLabels(obj, map[string]string{"b": "3"})
	if want := map[string]string{"theirs": "x", "b": "3"}; !maps.Equal(obj.Labels, want) {
		t.Errorf("the labels are %v, want %v", obj.Labels, want)
	}
}
