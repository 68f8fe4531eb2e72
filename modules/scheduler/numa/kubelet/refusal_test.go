package kubelet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAnUncertainAmountIsWrittenInRoundNumbers(t *testing.T) {
	const gi = 1 << 30
	for _, tc := range []struct {
		name   corev1.ResourceName
		amount Interval
		want   string
	}{
		{corev1.ResourceCPU, exactly(1500), "1500m"},
		{corev1.ResourceCPU, Interval{Lo: 2000, Hi: 3999}, "2 to 3"},
		{corev1.ResourceCPU, Interval{Lo: 10001, Hi: 13000}, "11 to 13"},
		{corev1.ResourceCPU, Interval{Lo: 2001, Hi: 3999}, "3"},
		{corev1.ResourceMemory, exactly(1000), "1k"},
		{corev1.ResourceMemory, Interval{Lo: 5 * gi, Hi: 6*gi - 1}, "5Gi to less than 6Gi"},
		{corev1.ResourceMemory, Interval{Lo: 16*gi + 1, Hi: 20 * gi}, "16Gi to 20Gi"},
		{corev1.ResourceMemory, Interval{Lo: 6, Hi: 2 * gi}, "0 to 2Gi"},
	} {
		if got := FormatInterval(tc.name, tc.amount); got != tc.want {
			t.Errorf("%v of %s is written as %q, want %q", tc.amount, tc.name, got, tc.want)
		}
	}
}
