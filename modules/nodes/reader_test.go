package nodes

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestTheDaemonsReaderSelectsAsTheAPIServerDoes(t *testing.T) {
	gpu := map[string]string{"pool": "gpu"}
	reader := sharedReader{cache: fake.NewClientBuilder().WithObjects(
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "c", Labels: gpu}, Spec: corev1.NodeSpec{Unschedulable: true}},
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: gpu}},
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "b"}},
	).Build()}
	for name, tc := range map[string]struct {
		opts    metav1.ListOptions
		want    []string
		refused bool
	}{
		"everything":       {want: []string{"a", "b", "c"}},
		"by label":         {opts: metav1.ListOptions{LabelSelector: "pool=gpu"}, want: []string{"a", "c"}},
		"by field":         {opts: metav1.ListOptions{FieldSelector: "spec.unschedulable=false"}, want: []string{"a", "b"}},
		"an unknown field": {opts: metav1.ListOptions{FieldSelector: "spec.podCIDR=x"}, refused: true},
		"a given version":  {opts: metav1.ListOptions{ResourceVersion: "7"}, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			list, err := reader.List(t.Context(), tc.opts)
			if tc.refused {
				if !apierrors.IsBadRequest(err) {
					t.Errorf("got %v, want a refusal", err)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, node := range list.Items {
				got = append(got, node.Name)
			}
			if !slices.Equal(got, tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}
