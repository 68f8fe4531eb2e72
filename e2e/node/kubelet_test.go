//go:build node

package node_test

import (
	"testing"

	"github.com/keelson-io/keelson/e2e/node/guest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

const gpusPerZone = 2

// restartKubelet returns once the new kubelet has said that it has started.
func (n *realNode) restartKubelet(t *testing.T) {
	starts := func() int { return len(n.Events(t, "default", "Starting")) }
	before := starts()
	Must(t, n.guest.RestartKubelet(t.Context()))
	Eventually(t, func() error { return Want("whether the kubelet has started", starts() > before, true) })
}

// startGPUs starts their plugin, unless an earlier test has.
func (n *realNode) startGPUs(t *testing.T) {
	if _, started := n.node(t).Status.Capacity[knobs.GPU]; !started {
		Must(t, n.guest.StartDevicePlugin(t.Context(), knobs.GPU, gpusPerZone))
	}
	n.awaitGPUs(t)
}

func (n *realNode) awaitGPUs(t *testing.T) {
	Eventually(t, func() error {
		offered, err := n.guest.Allocatable(t.Context())
		if err != nil {
			return err
		}
		if err := Want("the kubelet's GPUs", len(offered.Devices), guest.Zones*gpusPerZone); err != nil {
			return err
		}
		gpus := n.node(t).Status.Allocatable[knobs.GPU]
		return Want("the Node's GPUs", gpus.Value(), guest.Zones*gpusPerZone)
	})
}
