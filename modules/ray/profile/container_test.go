package profile

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestInjectedContainersFitTheLimitRange(t *testing.T) {
	for _, tc := range []struct {
		name                           corev1.ResourceName
		amount, minimum, maximum, want string
	}{
		{name: "memory", amount: "128Mi", minimum: "256Mi", maximum: "1Ti", want: "256Mi"},
		{name: "memory", amount: "128Mi", minimum: "1Mi", maximum: "100Mi", want: "100Mi"},
		{name: "memory", amount: "128Mi", minimum: "1Mi", maximum: "1Ti", want: "128Mi"},
		{name: "cpu", amount: "250m", minimum: "1", maximum: "8", want: "1001m"},
		{name: "cpu", amount: "250m", minimum: "2", maximum: "2", want: "2"},
	} {
		list := func(amount string) corev1.ResourceList {
			return corev1.ResourceList{tc.name: resource.MustParse(amount)}
		}
		limitRange := corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
			{Type: corev1.LimitTypePod, Min: list("1Ei")},
			{Type: corev1.LimitTypeContainer, Min: list(tc.minimum), Max: list(tc.maximum)},
		}}}
		got := fitLimitRanges([]corev1.LimitRange{limitRange}, tc.name, resource.MustParse(tc.amount))
		if got.String() != tc.want {
			t.Errorf("%+v gives %s", tc, got.String())
		}
	}
}
