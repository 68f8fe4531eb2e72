//go:build node

package node_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/cpuset"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/node/guest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/scheduler/schedulertest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func (n *realNode) testReporter(t *testing.T) {
	if !n.hasOwnReporter() {
		t.Skip("another exporter writes the reports")
	}
	namespace := n.namespace(t)
	n.startGPUs(t)
	_, err := n.guest.Run(t.Context(), `echo 'cpuManagerPolicyOptions: {full-pcpus-only: "true"}' >>/etc/node/kubelet.yaml`)
	Must(t, err)
	n.restartKubelet(t)
	n.awaitGPUs(t)
	Eventually(t, func() error {
		own, err := facts.Of(schedulertest.ReadReport(t, n.Cluster, guest.Node))
		return errors.Join(err, Want("full-pcpus-only", own.Kubelet.CPUManagerPolicyOptions["full-pcpus-only"], "true"))
	})
	odd := CreatePod(t, n.Cluster, namespace, runnable(shapes.Pod("odd", "3 memory=64Mi")))
	AwaitUnschedulable(t, n.Cluster, odd, "full-pcpus-only")
	Must(t, n.Delete(t.Context(), odd))

	run := func(name string, containers ...string) *corev1.Pod {
		pod := n.run(t, namespace, name, containers...)
		n.awaitReportOfCheckpoints(t)
		return pod
	}
	remove := func(pod *corev1.Pod) {
		Must(t, n.Delete(t.Context(), pod))
		Eventually(t, Gone(t, n.Cluster, pod))
		n.awaitReportOfCheckpoints(t)
	}
	withDevice := run("init-device", "init 4 memory=512Mi "+knobs.GPU+"=2", "2 memory=64Mi")
	run("sidecar", "sidecar 2 memory=64Mi", "2 memory=64Mi hugepages-2Mi=32Mi")
	run("fraction", "init 500m memory=300Mi", "500m memory=32Mi "+knobs.GPU+"=1")
	remove(withDevice)
	withInit := run("init", "init 4 memory=400Mi", "2 memory=64Mi")
	n.restartKubelet(t)
	n.awaitGPUs(t)
	run("after", "2 memory=64Mi hugepages-2Mi=64Mi")
	out, err := n.Run(t, "topology", guest.Node)
	Must(t, errors.Join(err, Contains(out, "pods in zone 0: ", namespace+"/init,")))
	remove(withInit)
	Must(t, Want("failed pods", len(n.Pods(t, namespace, client.MatchingFields{"status.phase": "Failed"})), 0))
	AwaitStatus(t, n.Cluster, true, "1 of 1 nodes report")
}

// holdings has an amount for each "zone pod resource", and for each "zone resource" in all.
type holdings map[string]int64

func (h holdings) add(zone int, uid types.UID, name corev1.ResourceName, amount int64) {
	if amount != 0 {
		h[fmt.Sprint(zone, " ", uid, " ", name)] += amount
		h[fmt.Sprint(zone, " ", name)] += amount
	}
}

// awaitReportOfCheckpoints waits until the report has just what the checkpoints have for the pods that have not finished.
func (n *realNode) awaitReportOfCheckpoints(t *testing.T) {
	t.Helper()
	Eventually(t, func() error {
		want := n.holdingsInCheckpoints(t)
		got, err := holdingsInReport(schedulertest.ReadReport(t, n.Cluster, guest.Node))
		if diff := cmp.Diff(want, got); diff != "" {
			return errors.Join(err, fmt.Errorf("the report differs (-checkpoints +report):\n%s", diff))
		}
		return err
	})
}

func holdingsInReport(report *nrt.NodeResourceTopology) (holdings, error) {
	own, err := facts.Of(report)
	if err != nil || own == nil || own.Problem != "" {
		return nil, fmt.Errorf("the report is not exact: %+v: %w", own, err)
	}
	h := holdings{}
	for id, zone := range own.Zones {
		for _, shares := range []facts.Shares{zone.Apps, zone.Kept, zone.Starting} {
			for uid, share := range shares {
				for name, amount := range share.Amounts {
					h.add(id, uid, name, amount)
				}
			}
		}
		for _, r := range report.Zones[id].Resources {
			err = errors.Join(err, Want("the use of "+r.Name, r.Allocatable.Value()-r.Available.Value(), h[fmt.Sprint(id, " ", r.Name)]))
		}
	}
	return h, err
}

// holdingsInCheckpoints shares no code with the reporter. It reads the older form of the files, which newer kubelets write too.
func (n *realNode) holdingsInCheckpoints(t *testing.T) holdings {
	text, err := n.guest.Run(t.Context(),
		"cd /var/lib/kubelet; cat cpu_manager_state memory_manager_state; cat device-plugins/*checkpoint 2>/dev/null || echo {}")
	Must(t, err)
	var cpus struct {
		Entries map[types.UID]map[string]string
	}
	var memory struct {
		Entries map[types.UID]map[string][]struct {
			NUMAAffinity []int
			Type         corev1.ResourceName
			Size         int64
		}
	}
	var devices struct {
		Data struct {
			PodDeviceEntries []struct {
				PodUID    types.UID
				DeviceIDs map[int][]string
			}
		}
	}
	files := json.NewDecoder(strings.NewReader(text))
	Must(t, errors.Join(files.Decode(&cpus), files.Decode(&memory), files.Decode(&devices)))

	h := holdings{}
	for _, pod := range n.Pods(t, "") {
		if podutil.IsPodTerminal(&pod) {
			continue
		}
		var all cpuset.CPUSet
		for _, list := range cpus.Entries[pod.UID] {
			set, err := cpuset.Parse(list)
			Must(t, err)
			all = all.Union(set)
		}
		for _, cpu := range all.List() {
			h.add(cpu/guest.CPUsPerZone, pod.UID, corev1.ResourceCPU, 1)
		}
		for _, blocks := range memory.Entries[pod.UID] {
			for _, block := range blocks {
				h.add(block.NUMAAffinity[0], pod.UID, block.Type, block.Size)
			}
		}
		for zone := range guest.Zones {
			gpus := sets.New[string]()
			for _, entry := range devices.Data.PodDeviceEntries {
				if entry.PodUID == pod.UID {
					gpus.Insert(entry.DeviceIDs[zone]...)
				}
			}
			h.add(zone, pod.UID, knobs.GPU, int64(gpus.Len()))
		}
	}
	return h
}
