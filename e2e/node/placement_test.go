//go:build node

package node_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/cpuset"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/node/guest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// runnable gives the pod's containers something to run. Init containers end at once, and the others on SIGTERM.
func runnable(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.AutomountServiceAccountToken = new(false)
	for c, kind := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		c.Image = busybox
		c.Command = []string{"sh", "-c", "trap exit TERM; sleep infinity & wait"}
		if kind == podutil.InitContainers && !podutil.IsRestartableInitContainer(c) {
			c.Command = []string{"true"}
		}
	}
	return pod
}

// namespace returns a new namespace. When the test ends, it waits for the namespace's pods to be gone.
func (n *realNode) namespace(t *testing.T) string {
	name := n.Namespace(t)
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		Within(t, slowly, func() error {
			var pods corev1.PodList
			return errors.Join(
				n.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(name)),
				n.List(ctx, &pods, client.InNamespace(name)),
				Want("pods", len(pods.Items), 0),
			)
		})
	})
	return name
}

func (n *realNode) run(t *testing.T, namespace, name string, containers ...string) *corev1.Pod {
	t.Helper()
	pod := CreatePod(t, n.Cluster, namespace, runnable(shapes.Pod(name, containers...)))
	AwaitPhase(t, n.Cluster, pod, corev1.PodRunning)
	return pod
}

func (n *realNode) testExplain(t *testing.T) {
	namespace := n.namespace(t)
	// Each zone has 15 CPUs to give.
	for i, step := range []struct{ cpus, zone int }{{cpus: 10, zone: 0}, {cpus: 8, zone: 1}, {cpus: 4, zone: 0}, {cpus: 3, zone: 1}} {
		pod := runnable(shapes.Pod(fmt.Sprint("pinned-", i), fmt.Sprint(step.cpus, " memory=64Mi")))
		pod.Namespace = namespace
		Eventually(t, func() error {
			return Want("what explain says", n.explain(t, pod), fmt.Sprint("in zone ", step.zone))
		})
		AwaitPhase(t, n.Cluster, CreatePod(t, n.Cluster, namespace, pod), corev1.PodRunning)

		status := n.tool(t, "kubectl", "exec", "--namespace", namespace, pod.Name, "--", "grep", "_allowed_list", "/proc/self/status")
		var cpuList, memoryZones string
		_, err := fmt.Sscanf(strings.Join(strings.Fields(status), " "), "Cpus_allowed_list: %s Mems_allowed_list: %s", &cpuList, &memoryZones)
		Must(t, err)
		cpus, err := cpuset.Parse(cpuList)
		Must(t, errors.Join(err, Want("the number of CPUs", cpus.Size(), step.cpus), Want("the memory's zones", memoryZones, fmt.Sprint(step.zone))))
		for _, cpu := range cpus.List() {
			Must(t, Want(fmt.Sprint("the zone of CPU ", cpu), cpu/guest.CPUsPerZone, step.zone))
		}
	}
}

func (n *realNode) explain(t *testing.T, pod *corev1.Pod) string {
	out, err := n.Run(t, "explain", "--filename", FileOf(t, pod), "--output", "json")
	Must(t, err)
	var explanation struct {
		Nodes []struct{ Node, Reason string }
	}
	Must(t, json.Unmarshal([]byte(out), &explanation))
	for _, verdict := range explanation.Nodes {
		if verdict.Node == guest.Node {
			return verdict.Reason
		}
	}
	return out
}

// testInitMemory has about 2000Mi to give in each zone.
func (n *realNode) testInitMemory(t *testing.T) {
	namespace := n.namespace(t)
	withInit := n.run(t, namespace, "with-init", "init 2 memory=1200Mi", "2 memory=64Mi")
	large := CreatePod(t, n.Cluster, namespace, runnable(shapes.Pod("large", "2 memory=1500Mi")))
	AwaitUnschedulable(t, n.Cluster, large, "zone 0 must keep 1200Mi memory free")
	n.run(t, namespace, "small", "2 memory=500Mi")
	n.restartKubelet(t)
	n.run(t, namespace, "after", "2 memory=100Mi")
	Must(t, Want("the phase of "+withInit.Name, Read[corev1.Pod](t, n.Cluster, namespace, withInit.Name).Status.Phase, corev1.PodRunning))
	checkpoint, err := n.guest.Run(t.Context(), "cat /var/lib/kubelet/memory_manager_state")
	Must(t, errors.Join(err, Contains(checkpoint, fmt.Sprintf(`"size":%d`, 1200<<20))))

	// This shows what keelson has avoided: the kubelet admits the same pod, and its next start kills the other.
	Must(t, n.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(namespace)))
	Eventually(t, func() error { return Want("pods", len(n.Pods(t, namespace)), 0) })
	withInit = n.run(t, namespace, "with-init", "init 2 memory=1200Mi", "2 memory=64Mi")
	large = runnable(shapes.Pod("large", "2 memory=1500Mi"))
	large.Spec.SchedulerName = corev1.DefaultSchedulerName
	AwaitPhase(t, n.Cluster, CreatePod(t, n.Cluster, namespace, large), corev1.PodRunning)
	n.restartKubelet(t)
	AwaitPhase(t, n.Cluster, withInit, corev1.PodFailed)
}
