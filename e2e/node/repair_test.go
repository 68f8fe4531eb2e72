//go:build node

package node_test

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const (
	fpga        = "example.com/fpga"
	pluginAgent = `{"name": "fpga", "namespace": "kube-system", "selector": "role=fpga", "nodeSelector": "example.com/fpga",
"devices": ["example.com/fpga"], "handler": "node", "taintAfter": "1s", "recoverAfter": "1s", "startupGrace": "1ms",
"repair": {"after": "3s", "restarts": 1}}`
)

func (n *realNode) testRepair(t *testing.T) {
	n.addNodeWithWorkingPlugin(t)
	n.tool(t, "kubectl", "apply", "--filename", "testdata/plugin.yaml")
	awaitHealthy := func(t *testing.T) *corev1.Pod {
		var pods []corev1.Pod
		Within(t, slowly, func() error {
			node := n.node(t)
			offered := node.Status.Allocatable[fpga]
			pods = n.Pods(t, "kube-system", client.MatchingLabels{"app": "fpga-plugin"}, client.MatchingFields{"status.phase": "Running"})
			return errors.Join(
				Want("the plugin's pods", len(pods), 1),
				Want("the devices", offered.Value(), 2),
				Want("the taints", len(node.Spec.Taints), 0),
				Want("whether it counts as unhealthy", strings.Contains(node.Annotations[lifecycle.HealthAnnotation], "unhealthy"), false),
			)
		})
		return &pods[0]
	}
	awaitHealthy(t)
	n.Merge(t, n.node(t), `{"metadata":{"labels":{%q:"true"}}}`, fpga)

	for _, failure := range []struct{ name, signal, cause string }{
		{name: "one of its devices fails", signal: "USR1", cause: "only 1 of its 2"},
		{name: "it is killed", signal: "KILL", cause: "only 0 of its 2"},
	} {
		Step(t, failure.name, func(t *testing.T) {
			plugin := awaitHealthy(t)
			n.tool(t, "kubectl", "exec", "--namespace", plugin.Namespace, plugin.Name, "--", "sh", "-c", "read pid </pid; kill -"+failure.signal+" $pid")
			Eventually(t, func() error { return Want("the taints", len(n.node(t).Spec.Taints), 1) })
			n.AwaitEvent(t, "default", "AgentRestarted", plugin.Name+" is Ready, but the node offers "+failure.cause)
			Must(t, Want("whether the plugin has a new pod", awaitHealthy(t).UID != plugin.UID, true))
		})
	}
}

// addNodeWithWorkingPlugin is needed since keelson does nothing about an agent that works on no node.
func (n *realNode) addNodeWithWorkingPlugin(t *testing.T) {
	node := BareNode(t, n.Cluster, nil)
	status := `{"status":{"capacity":{"` + fpga + `":"2"},"allocatable":{"` + fpga + `":"2"}}}`
	Must(t, n.Status().Patch(t.Context(), node, client.RawPatch(types.MergePatchType, []byte(status))))
	pod := shapes.Pod("fpga-elsewhere", "1")
	pod.Labels = map[string]string{"role": "fpga"}
	pod.Spec.NodeName = node.Name
	pool := lifecycletest.Pool{T: t, Cluster: n.Cluster}
	pool.SetReady(CreatePod(t, n.Cluster, "kube-system", pod), true)
	n.Merge(t, node, `{"metadata":{"labels":{%q:"true"}}}`, fpga)
}
