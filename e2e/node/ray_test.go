//go:build node

package node_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// rayCluster gets its pods from the real KubeRay, and their certificates from keelson's real init container.
const rayCluster = `
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: demo}
spec:
  rayVersion: 2.54.0
  headGroupSpec:
    template:
      spec: &pod
        terminationGracePeriodSeconds: 1
        containers:
          - name: ray
            image: ` + busybox + `
            resources:
              limits: {cpu: 1500m, memory: 128Mi}
            # The stand-in for Ray has no health endpoint.
            livenessProbe: {exec: {command: ["true"]}, periodSeconds: 600}
            readinessProbe: {exec: {command: ["true"]}, periodSeconds: 600}
  workerGroupSpecs:
    - {groupName: workers, replicas: 1, template: {spec: *pod}}
`

func (n *realNode) testRayPolicies(t *testing.T) {
	raytest.RunKubeRay(t, n.Cluster)
	namespace := n.namespace(t)
	n.ApplyAll(t, FromYAML(t, namespace, rayCluster))
	t.Cleanup(func() {
		// KubeRay has stopped by now, and nothing else would make the pods again.
		Must(t, n.DeleteAllOf(context.WithoutCancel(t.Context()), &rayv1.RayCluster{}, client.InNamespace(namespace)))
	})
	source := func(namespace, name string) *corev1.Pod {
		pod := runnable(shapes.Burstable(shapes.Pod(name, "10m memory=32Mi")))
		pod.Labels = map[string]string{"app": name}
		AwaitPhase(t, n.Cluster, CreatePod(t, n.Cluster, namespace, pod), corev1.PodRunning)
		return pod
	}
	neighbour := source(namespace, "neighbour")
	gateway := source(namespace, "gateway")
	stranger := source(n.namespace(t), "stranger")
	raytest.AwaitPods(t, n.Cluster, namespace)
	rayPod := func(role string) *corev1.Pod {
		pod := &n.Pods(t, namespace, client.MatchingLabels{"ray.io/node-type": role})[0]
		AwaitPhase(t, n.Cluster, pod, corev1.PodRunning)
		return pod
	}
	head := rayPod("head")
	worker := rayPod("worker")

	// The command must say what the connections show.
	checkHead := func(from *corev1.Pod, want string) {
		t.Helper()
		n.awaitConnections(t, from, head, want)
		raytest.AwaitOpenPorts(t, n.Cluster, namespace, "demo", from.Namespace+"/"+from.Name, want)
	}
	const all = "dashboard client gcs serve metrics"
	checkHead(worker, all)
	checkHead(neighbour, "dashboard client serve")
	checkHead(stranger, "")
	n.awaitConnections(t, head, worker, all)
	n.awaitConnections(t, stranger, worker, "")

	// What the namespace's owner closes must stay closed, and Ray must go on working.
	n.ApplyAll(t, FromYAML(t, namespace, `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: only-the-gateway},
  spec: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: gateway}}}], ports: [{port: 8000}]}]}}`))
	checkHead(neighbour, "")
	checkHead(gateway, "serve")
	checkHead(worker, all)
	n.awaitConnections(t, head, worker, all)
}

// awaitConnections waits until exactly the named ports of a Ray pod accept a TCP connection from another pod.
func (n *realNode) awaitConnections(t *testing.T, from, to *corev1.Pod, want string) {
	t.Helper()
	ports := []struct {
		name   string
		number int
	}{{"dashboard", 8265}, {"client", 10001}, {"gcs", 6379}, {"serve", 8000}, {"metrics", 8080}}
	var script string
	for _, port := range ports {
		script += fmt.Sprintf("(nc -w 3 %s %d -e true 2>/dev/null && echo %s) &\n", to.Status.PodIP, port.number, port.name)
	}
	Eventually(t, func() error {
		out := n.tool(t, "kubectl", "exec", "--namespace", from.Namespace, from.Name, "--quiet", "--", "sh", "-c", script+"wait")
		var open []string
		for _, port := range ports {
			if strings.Contains(out, port.name) {
				open = append(open, port.name)
			}
		}
		return Want(fmt.Sprintf("the ports of %s that accept %s", to.Name, from.Name), strings.Join(open, " "), want)
	})
}
