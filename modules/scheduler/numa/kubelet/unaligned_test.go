package kubelet

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestWhyAPodIsNotAligned(t *testing.T) {
	for name, tc := range map[string]struct {
		pod  *corev1.Pod
		want []string
	}{
		"it is aligned": {pod: shapes.Pod("pod", "2")},
		"a fraction of a CPU": {
			pod:  shapes.Pod("pod", "2", "500m"),
			want: []string{"the CPU of container c1 is not aligned, because 500m is not a whole number"},
		},
		"no CPU limit": {
			pod: shapes.Burstable(shapes.Pod("pod", "2")),
			want: []string{
				"CPU and memory are not aligned, because the pod is Burstable, not Guaranteed",
				"container c0 needs a cpu limit that equals its request",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.want, WhyUnaligned(tc.pod)); diff != "" {
				t.Errorf("reasons (-want +got):\n%s", diff)
			}
		})
	}
}
