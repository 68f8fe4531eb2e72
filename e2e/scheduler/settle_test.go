package scheduler_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestOnceSettledNoPodWaitsThatAKubeletWouldAdmit(t *testing.T) {
	t.Parallel()
	const nodes = 6
	c := bin.Start(t, "--nodes", fmt.Sprint(nodes))
	r := rand.New(rand.NewPCG(3, 4))
	for i := 0; i < 90; {
		// What plain init containers hold is in no report, and is measured elsewhere.
		pod := shapes.Random(r, fmt.Sprint("pod-", i), shapes.Limits{CPUs: 12, MemoryGi: 30})
		if !slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.RestartPolicy == nil }) {
			CreatePod(t, c, "default", pod)
			i++
		}
	}
	awaitSettled := func(t *testing.T) { Eventually(t, func() error { return checkNoWaitingPodFits(t, c, nodes) }) }
	t.Run("after a burst", awaitSettled)
	t.Run("after some pods have left", func(t *testing.T) {
		for i, pod := range c.Pods(t, "default", client.MatchingFields{"status.phase": "Running"}) {
			if i%5 == 0 {
				Must(t, c.Delete(t.Context(), &pod))
				Eventually(t, Gone(t, c, &pod))
			}
		}
		awaitSettled(t)
	})
}

func checkNoWaitingPodFits(t *testing.T, c *Cluster, nodes int) error {
	pods := c.Pods(t, "default")
	waiting := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	if len(waiting) == 0 {
		return errors.New("no pod is left waiting, so the test shows nothing")
	}
	for _, pod := range waiting {
		if pod.Spec.NodeName != "" {
			return fmt.Errorf("%s is bound to %s, and is %s", pod.Name, pod.Spec.NodeName, pod.Status.Phase)
		}
	}
	for i := range nodes {
		node := fmt.Sprint("node-", i)
		twin := twinOf(t, c, node)
		free := freeOn(t, c, node, pods)
		for _, pod := range waiting {
			requests := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
			if requests.Cpu().Cmp(*free.Cpu()) > 0 || requests.Memory().Cmp(*free.Memory()) > 0 {
				continue
			}
			if rejection := twin.Admit(t.Context(), &pod); rejection == nil {
				return fmt.Errorf("%s waits, although %s would admit it", shapes.Describe(&pod), node)
			}
		}
	}
	return nil
}

// twinOf is an empty machine with just the room that a node's zones report.
func twinOf(t *testing.T, c *Cluster, node string) *machine.Machine {
	var report nrt.NodeResourceTopology
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(nrt.SchemeGroupVersion.WithKind("NodeResourceTopology"))
	Eventually(t, func() error { return c.Get(t.Context(), client.ObjectKey{Name: node}, stored) })
	Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &report))
	spec := machine.Spec{Policy: "single-numa-node", Scope: "container", ThreadsPerCore: 2, StaticMemory: true}
	for _, reported := range report.Zones {
		var zone machine.Zone
		for _, r := range reported.Resources {
			taken := r.Capacity.Value() - r.Available.Value()
			switch corev1.ResourceName(r.Name) {
			case corev1.ResourceCPU:
				zone.CPUs = int(r.Capacity.Value())
				zone.ReservedCPUs = int(taken)
			case corev1.ResourceMemory:
				zone.Memory = r.Capacity.Value()
				zone.ReservedMemory = taken
			}
		}
		spec.Zones = append(spec.Zones, zone)
	}
	twin, err := machine.New(spec)
	Must(t, err)
	return twin
}

// freeOn is what the node's totals leave for more pods.
func freeOn(t *testing.T, c *Cluster, node string, pods []corev1.Pod) corev1.ResourceList {
	free := Read[corev1.Node](t, c, "", node).Status.Allocatable
	for _, pod := range pods {
		if pod.Spec.NodeName == node {
			free = quota.Subtract(free, resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{}))
		}
	}
	return free
}
