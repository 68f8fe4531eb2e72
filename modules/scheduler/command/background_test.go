package command

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestOnlyPodsThatMatterByTheirRequestsAloneAreSummed(t *testing.T) {
	plain := func(name, cpus string) *corev1.Pod {
		pod := shapes.Burstable(shapes.Pod(name, cpus))
		pod.Labels = map[string]string{"app": name}
		return pod
	}
	port, repels := plain("port", "1"), plain("repels", "1")
	port.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
	repels.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{}}
	pods := []*corev1.Pod{plain("small", "1"), plain("large", "4"), plain("medium", "2"), port, repels, shapes.Pod("pinned", "2")}
	spread := plain("spread", "1")
	spread.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector:     &metav1.LabelSelector{MatchLabels: map[string]string{"app": "small"}},
	}}

	for name, tc := range map[string]struct {
		focus focus
		want  string
	}{
		"no question":      {focus{}, "pinned port repels; 7 CPUs summed, limit 8"},
		"a subject":        {focus{subjects: pods[2:3]}, "medium pinned port repels; 5 CPUs summed, limit 9"},
		"a subject's rule": {focus{subjects: []*corev1.Pod{spread}}, "pinned port repels small; 6 CPUs summed, limit 9"},
		"the two largest":  {focus{largest: 2}, "large medium pinned port repels; 1 CPUs summed, limit 10"},
	} {
		t.Run(name, func(t *testing.T) {
			node := &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: "node"},
				Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10")}},
			}
			b := newBackground(tc.focus, 1)
			for _, pod := range pods {
				pod.Spec.NodeName = node.Name
				b.add(pod)
			}
			kept, sums := b.finish([]*corev1.Node{node})
			var names []string
			for _, pod := range kept {
				names = append(names, pod.Name)
			}
			slices.Sort(names)
			summed := sums[0].Spec.Containers[0].Resources.Requests.Cpu()
			got := fmt.Sprintf("%s; %s CPUs summed, limit %s", strings.Join(names, " "), summed, node.Status.Allocatable.Pods())
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
