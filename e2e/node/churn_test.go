//go:build node

package node_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/e2e/node/guest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

var churnPods = flag.Int("pods", 300, "how many pods come and go under each scheduler")

// backlog is how many pods the churn keeps waiting to start.
const backlog = 4

func (n *realNode) testChurn(t *testing.T) {
	t.Run("under keelson, no pod is rejected or killed", func(t *testing.T) {
		Must(t, Want("the pods that failed", fmt.Sprint(n.churn(t, "keelson")), "[]"))
	})
	t.Run("under the default scheduler, some are", func(t *testing.T) {
		Must(t, Want("whether any pod failed", len(n.churn(t, corev1.DefaultSchedulerName)) > 0, true))
	})
}

// mixedPods returns the same pods each time. In the second half, one in five has a GPU. It leaves
// out the rare pods that fail even on an empty node, at their admission or when the kubelet restarts.
func mixedPods(t *testing.T, count int) (pods []*corev1.Pod) {
	zone := machine.Zone{CPUs: guest.CPUsPerZone, ReservedCPUs: 1, Memory: 2050 << 20, ReservedMemory: 100 << 20}
	spec := machine.Standard("single-numa-node", "container")
	spec.Zones = []machine.Zone{zone, zone}
	empty, err := machine.New(spec)
	Must(t, err)
	r := rand.New(rand.NewPCG(1, 1))
	for len(pods) < count {
		pod := shapes.Random(r, fmt.Sprint("pod-", len(pods)), shapes.Limits{CPUs: 10, MemoryGi: 14})
		for c := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
			// The guest has a sixteenth of the memory that these shapes are made for.
			setResource(c, corev1.ResourceMemory, c.Resources.Limits.Memory().Value()/16)
		}
		rejection := empty.Admit(t.Context(), pod)
		empty.Start(pod.UID)
		casualties, err := empty.RehearseRestart(t.Context())
		Must(t, err)
		empty.Release(pod.UID)
		if rejection != nil || len(casualties) > 0 {
			continue
		}
		if len(pods) >= count/2 && len(pods)%5 == 0 && len(pod.Spec.InitContainers) == 0 {
			setResource(&pod.Spec.Containers[0], knobs.GPU, 1+r.Int64N(gpusPerZone))
		}
		pods = append(pods, runnable(pod))
	}
	return pods
}

func setResource(c *corev1.Container, name corev1.ResourceName, amount int64) {
	c.Resources.Limits[name] = *resource.NewQuantity(amount, resource.BinarySI)
	c.Resources.Requests[name] = c.Resources.Limits[name]
}

// churnRun is one run of the load. It ends running pods for as long as others wait.
type churnRun struct {
	*realNode
	t                    *testing.T
	namespace, scheduler string
	random               *rand.Rand
	failed               []string
}

// churn returns the pods that the kubelet rejected or killed.
func (n *realNode) churn(t *testing.T, scheduler string) []string {
	run := &churnRun{realNode: n, t: t, namespace: n.namespace(t), scheduler: scheduler, random: rand.New(rand.NewPCG(1, 2))}
	pods := mixedPods(t, *churnPods)
	began := time.Now()
	for i, pod := range pods {
		run.submit(pod)
		switch i {
		case len(pods) / 3:
			n.restartKubelet(t)
		case len(pods)/2 - 1:
			run.addGPUs()
		case len(pods) * 3 / 4:
			run.restartKubeletBesideDevices()
		}
		run.churnUntilWaiting(backlog - 1)
		if n.hasOwnReporter() {
			n.awaitReportOfCheckpoints(t)
		}
	}
	run.churnUntilWaiting(0)
	t.Logf("of %d pods, %d were rejected or killed, in %s", len(pods), len(run.failed), time.Since(began).Round(time.Second))
	return run.failed
}

func (run *churnRun) submit(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.SchedulerName = run.scheduler
	return CreatePod(run.t, run.Cluster, run.namespace, pod)
}

// churnUntilWaiting ends one running pod at a time, whenever some pod is unschedulable.
func (run *churnRun) churnUntilWaiting(most int) {
	Within(run.t, slowly, func() error {
		var waiting []string
		var running []*corev1.Pod
		var unschedulable, leaving bool
		for _, pod := range run.Pods(run.t, run.namespace) {
			switch {
			case pod.DeletionTimestamp != nil:
				leaving = true
			case pod.Status.Phase == corev1.PodFailed:
				run.failed = append(run.failed, shapes.Describe(&pod)+": "+pod.Status.Message)
				Must(run.t, run.Delete(run.t.Context(), &pod))
			case pod.Status.Phase == corev1.PodRunning:
				running = append(running, &pod)
			default:
				waiting = append(waiting, shapes.Describe(&pod)+": "+WhyPending(&pod))
				unschedulable = unschedulable || (pod.Spec.NodeName == "" && WhyPending(&pod) != "")
			}
		}
		if len(waiting) <= most {
			return nil
		}
		if unschedulable && !leaving && len(running) > 0 {
			Must(run.t, run.Delete(run.t.Context(), running[run.random.IntN(len(running))]))
		}
		return fmt.Errorf("these pods wait: %q", waiting)
	})
}

// addGPUs starts the device plugin long after the exporter, and submits a pod that the node's total would fit.
func (run *churnRun) addGPUs() {
	t := run.t
	run.startGPUs(t)
	tooWide := run.submit(runnable(shapes.Pod("too-wide", fmt.Sprintf("100m memory=16Mi %s=%d", knobs.GPU, gpusPerZone+1))))
	if run.scheduler == corev1.DefaultSchedulerName {
		return
	}
	run.churnUntilWaiting(1)
	if !run.hasOwnReporter() {
		AwaitUnschedulable(t, run.Cluster, tooWide, "has nvidia.com/gpu that its topology report lacks")
	}
	run.exporter.recountDevices(t, run.realNode)
	Eventually(t, func() error { return Contains(run.explain(t, tooWide), "it needs 3 nvidia.com/gpu") })
	Must(t, run.Delete(t.Context(), tooWide))
}

// restartKubeletBesideDevices cordons the node first. Until a device's plugin has registered again, the kubelet
// rejects each pod with that device which is not running yet, and nothing in the API warns a scheduler of that.
func (run *churnRun) restartKubeletBesideDevices() {
	t := run.t
	run.Merge(t, run.node(t), `{"spec":{"unschedulable":true}}`)
	Eventually(t, func() error {
		starting := slices.ContainsFunc(run.Pods(t, run.namespace), func(pod corev1.Pod) bool {
			onItsWay := pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != "" || WhyPending(&pod) == ""
			return pod.Status.Phase == corev1.PodPending && onItsWay
		})
		return Want("whether a pod is starting", starting, false)
	})
	run.restartKubelet(t)
	run.awaitGPUs(t)
	run.Merge(t, run.node(t), `{"spec":{"unschedulable":false}}`)
}
