package schedulertest

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	pluginsv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// GangAPI is one of the two kinds of PodGroup.
type GangAPI string

// Native needs a sandbox with --pod-groups.
const (
	Native  GangAPI = "native"
	Plugins GangAPI = "plugins"
)

// Gang is a PodGroup and the pods that name it.
type Gang struct {
	API             GangAPI
	Namespace, Name string
	MinCount        int
	PriorityClass   string
	// Members are as they were before their creation.
	Members []*corev1.Pod
}

// NewGang has one member for each of the containers, written as for shapes.Pod, and needs them all.
func NewGang(api GangAPI, namespace, name string, containers ...string) *Gang {
	g := &Gang{API: api, Namespace: namespace, Name: name, MinCount: len(containers)}
	for i, container := range containers {
		g.Members = append(g.Members, shapes.Pod(fmt.Sprint(name, "-", i), container))
	}
	return g
}

// Group returns the PodGroup.
func (g *Gang) Group(t *testing.T) *unstructured.Unstructured {
	if g.API == Plugins {
		return FromYAML(t, g.Namespace, fmt.Sprintf(`{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup,
  metadata: {name: %q}, spec: {minMember: %d}}`, g.Name, g.MinCount))
	}
	return FromYAML(t, g.Namespace, fmt.Sprintf(`{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: %q},
  spec: {schedulingPolicy: {gang: {minCount: %d}}, disruptionMode: {all: {}}, priorityClassName: %q}}`, g.Name, g.MinCount, g.PriorityClass))
}

// Member returns a copy of a pod that is ready to be created in the gang.
func (g *Gang) Member(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Namespace = g.Namespace
	pod.UID = ""
	if g.PriorityClass != "" {
		pod.Spec.PriorityClassName = g.PriorityClass
	}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, "gang", g.Name)
	if g.API == Plugins {
		pod.Labels[pluginsv1alpha1.PodGroupLabel] = g.Name
	} else {
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &g.Name}
	}
	return pod
}

// Create creates the PodGroup and then its members.
func (g *Gang) Create(t *testing.T, c *Cluster) *Gang {
	t.Helper()
	Must(t, c.Create(t.Context(), g.Group(t)))
	for _, pod := range g.Members {
		Must(t, c.Create(t.Context(), g.Member(pod)))
	}
	return g
}

// CreatePriorityClass waits until pods can name the class.
func CreatePriorityClass(t *testing.T, c *Cluster, name string, value int32) {
	t.Helper()
	Must(t, c.Create(t.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}))
	Eventually(t, func() error {
		probe := shapes.Pod("probe", "1")
		probe.UID = ""
		probe.Spec.PriorityClassName = name
		_, err := c.Kube.CoreV1().Pods(probe.Namespace).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
}
