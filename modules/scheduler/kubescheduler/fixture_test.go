package kubescheduler

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/keelson-io/keelson/modules/scheduler/gangs"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

func nodeWith(name string, cpus int64) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewQuantity(cpus, resource.DecimalSI),
			corev1.ResourceMemory: resource.MustParse("64Gi"),
			corev1.ResourcePods:   resource.MustParse("110"),
		}},
	}
}

func defaultProfiles(t *testing.T) (*Profiles, *numa.Tracker) {
	t.Helper()
	profiles, err := NewProfiles(settings.Default())
	if err != nil {
		t.Fatal(err)
	}
	tracker, err := numa.NewTracker(profiles.NUMA, clock.RealClock{})
	if err != nil {
		t.Fatal(err)
	}
	KeepOwnFeatures()
	return profiles, tracker
}

// simulate runs the default profile on a cluster that has nothing but nodes and pods.
func simulate(t *testing.T, nodes []*corev1.Node, pods []*corev1.Pod, test func(*Simulator, wrappedProfile)) {
	t.Helper()
	profiles, tracker := defaultProfiles(t)
	world := World{
		Profiles: profiles, Tracker: tracker, Gangs: gangs.NewRegistry(profiles.Has, clock.RealClock{}),
		Nodes: nodes, Pods: pods, List: emptyList,
	}
	err := Simulate(t.Context(), world, func(s *Simulator) error {
		test(s, s.scheduler.Profiles[DefaultProfile].(wrappedProfile))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func emptyList(kind client.Object) (client.ObjectList, error) {
	gvk, err := apiutil.GVKForObject(kind, scheme.Scheme)
	if err != nil {
		return nil, err
	}
	list, err := scheme.Scheme.New(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	if err != nil {
		return nil, err
	}
	return list.(client.ObjectList), nil
}
