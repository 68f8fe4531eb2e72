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
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestOnceSettledNoPodWaitsThatAKubeletWouldAdmit(t *testing.T) {
	t.Parallel()
	const nodes = 6
	c, r := bin.Start(t, "--nodes", fmt.Sprint(nodes)), rand.New(rand.NewPCG(3, 4))
	for i := 0; i < 90; {
		// What plain init containers hold is in no report, and is measured elsewhere.
		pod := shapes.Random(r, fmt.Sprint("pod-", i), shapes.Limits{CPUs: 12, MemoryGi: 30})
		if !slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.RestartPolicy == nil }) {
			CreatePod(t, c, "default", pod)
			i++
		}
	}
	settled := func() (err error) {
		pods := c.Pods(t, "default")
		waiting := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
		for i := range nodes {
			twin, free := twinOf(t, c, fmt.Sprint("node-", i), pods)
			for _, pod := range waiting {
				asks := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
				fits := asks.Cpu().Cmp(*free.Cpu()) <= 0 && asks.Memory().Cmp(*free.Memory()) <= 0 && twin.Admit(t.Context(), &pod) == nil
				twin.Release(pod.UID)
				err = errors.Join(err, Want("the node of "+pod.Name, pod.Spec.NodeName, ""), Want(fmt.Sprint("whether node-", i, " admits ", shapes.Describe(&pod)), fits, false))
			}
		}
		return errors.Join(err, Want("whether any pod is left waiting", len(waiting) > 0, true))
	}
	Eventually(t, settled)
	for i, pod := range c.Pods(t, "default", client.MatchingFields{"status.phase": "Running"}) {
		if i%5 == 0 {
			Must(t, c.Delete(t.Context(), &pod))
			Eventually(t, Gone(t, c, &pod))
		}
	}
	Eventually(t, settled)
}

// twinOf is an empty machine with just the room that a node's zones report, and what the node's totals leave.
func twinOf(t *testing.T, c *Cluster, node string, pods []corev1.Pod) (*machine.Machine, corev1.ResourceList) {
	stored, report := &unstructured.Unstructured{}, nrt.NodeResourceTopology{}
	stored.SetGroupVersionKind(nrt.SchemeGroupVersion.WithKind("NodeResourceTopology"))
	Eventually(t, func() error { return c.Get(t.Context(), client.ObjectKey{Name: node}, stored) })
	Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &report))
	spec := machine.Spec{Policy: "single-numa-node", Scope: "container", ThreadsPerCore: 2, StaticMemory: true}
	for _, reported := range report.Zones {
		var zone machine.Zone
		for _, r := range reported.Resources {
			switch taken := r.Capacity.Value() - r.Available.Value(); corev1.ResourceName(r.Name) {
			case corev1.ResourceCPU:
				zone.CPUs, zone.ReservedCPUs = int(r.Capacity.Value()), int(taken)
			case corev1.ResourceMemory:
				zone.Memory, zone.ReservedMemory = r.Capacity.Value(), taken
			}
		}
		spec.Zones = append(spec.Zones, zone)
	}
	twin, err := machine.New(spec)
	Must(t, err)
	free := Read[corev1.Node](t, c, "", node).Status.Allocatable
	for _, pod := range pods {
		for name, amount := range resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{}) {
			if left := free[name]; pod.Spec.NodeName == node {
				left.Sub(amount)
				free[name] = left
			}
		}
	}
	return twin, free
}
