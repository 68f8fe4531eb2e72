package scheduler_test

import (
	"fmt"
	"testing"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestWaitingPodsUnderTheDefaultProfile(t *testing.T) {
	const nodeCount = 9
	c := bin.Start(t, "--replicas", "0", "--nodes", fmt.Sprint(nodeCount), "--report", "cnr", "--report-lag", "24h")
	setStatus := func(t *testing.T, node, status string) {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":%s}`, status))
		Must(t, c.Status().Patch(t.Context(), cnrStub(node), patch))
	}
	// Each node gets a zone of another size, and so another reason to refuse a pod.
	for i := range nodeCount {
		zone := fmt.Sprintf(`{"type":"Numa","name":"0","resources":{"allocatable":{"cpu":"%d"}}}`, i+1)
		setStatus(t, fmt.Sprint("node-", i), `{"topologyZone":[{"type":"Socket","name":"0","children":[`+zone+`]}]}`)
	}
	c.Daemon(t)

	t.Run("a message with too many reasons names the nearest miss", func(t *testing.T) {
		pod := CreatePod(t, c, c.Namespace(t), shapes.Pod("large", "12"))
		AwaitUnschedulable(t, c, pod, "cannot align the pod in the node's NUMA zones", "nearest miss: node-8", "zone 0 has 9 free")
	})
	t.Run("a reclaimed pod waits until the CustomNodeResource has room for it", func(t *testing.T) {
		n := newTestNode(t, c, "node-0", c.Namespace(t))
		offer := func(milliCPU string) {
			setStatus(t, n.name, fmt.Sprintf(`{"resources":{"allocatable":{%q:%q}}}`, consts.ReclaimedResourceMilliCPU, milliCPU))
		}
		container := fmt.Sprintf("0 %s=2k", consts.ReclaimedResourceMilliCPU)
		awaitBound := func(name string) {
			Eventually(t, func() error {
				return Want("the node of "+name, Read[corev1.Pod](t, c, n.namespace, name).Spec.NodeName, n.name)
			})
		}
		offer("4k")
		for _, name := range []string{"first", "second"} {
			n.submit(name, container)
			awaitBound(name)
		}
		third := n.submit("third", container)
		AwaitUnschedulable(t, c, third, "too little "+string(consts.ReclaimedResourceMilliCPU))
		offer("6k")
		awaitBound(third.Name)
	})
}
