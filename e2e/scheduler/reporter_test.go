package scheduler_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/scheduler/schedulertest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/checkpoint"
)

// awaitReport waits until the report, as text, has all of parts.
func awaitReport(t *testing.T, c *Cluster, node string, parts ...string) {
	t.Helper()
	Eventually(t, func() error {
		report := schedulertest.ReadReport(t, c, node)
		text := fmt.Sprint(report.Attributes)
		for _, zone := range report.Zones {
			text += fmt.Sprint(zone.Attributes)
			for _, r := range zone.Resources {
				text += fmt.Sprintf("\n%s has %s of %s %s free", zone.Name, &r.Available, &r.Allocatable, r.Name)
			}
		}
		return Contains(text, parts...)
	})
}

func TestTheReporter(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0", "--replicas", "0")
	keelson := c.Daemon(t)
	newHost := func(t *testing.T, name string) *schedulertest.Host {
		h := schedulertest.NewHost(t, c, name, machine.Standard("single-numa-node", "container"))
		c.DeleteAfterTest(t, h.Node)
		return h
	}
	awaitReady := func(t *testing.T, r *schedulertest.Reporter) {
		Eventually(t, func() error { return Want("why it is unready", r.WhyUnready(t.Context()), "") })
	}

	t.Run("it writes once for each change, and its Node owns the report", func(t *testing.T) {
		h := newHost(t, "changes")
		awaitReady(t, h.StartReporter())
		namespace := c.Namespace(t)
		h.Run(namespace, shapes.Burstable(shapes.Pod("unaligned", "1")))
		pod := h.Run(namespace, shapes.Pod("pinned", "init 6", "2"))
		awaitReport(t, c, h.Node.Name, "node-0 has 9 of 15 cpu free",
			fmt.Sprintf("{keelson.io/pods %s:cpu=2,memory=%d}", pod.UID, 1<<30), fmt.Sprintf("{keelson.io/init-containers %s:cpu=4}", pod.UID))
		// The checkpoints keep a pod for a while after it has gone.
		Must(t, c.Delete(t.Context(), pod))
		h.Machine.Release(pod.UID)
		h.Show()
		awaitReport(t, c, h.Node.Name, "node-0 has 15 of 15 cpu free")
		report := schedulertest.ReadReport(t, c, h.Node.Name)
		Must(t, errors.Join(Want("the writes", report.Generation, 3), Want("the owner", report.OwnerReferences[0].UID, h.Node.UID)))
	})

	t.Run("it follows devices that come and fail", func(t *testing.T) {
		h := newHost(t, "devices")
		h.StartReporter()
		awaitReport(t, c, h.Node.Name, "cpu free")
		for _, count := range []int64{2, 8, 7} {
			h.Machine.SetDevices(knobs.GPU, 1, count)
			h.Show()
			awaitReport(t, c, h.Node.Name, fmt.Sprintf("node-1 has %d of %[1]d %s free", count, knobs.GPU))
		}
		h.KillPlugins()
		awaitReport(t, c, h.Node.Name, `"absentDevices":["nvidia.com/gpu"]`)
	})

	t.Run("it is unready while the kubelet is down, and then reads its new options", func(t *testing.T) {
		h := newHost(t, "restarts")
		reporter := h.StartReporter()
		awaitReady(t, reporter)
		h.StopKubelet()
		Eventually(t, func() error { return Contains(reporter.WhyUnready(t.Context()), "kubelet.sock") })
		h.Machine.FullPCPUsOnly = true
		h.Show()
		h.StartKubelet()
		awaitReady(t, reporter)
		awaitReport(t, c, h.Node.Name, `"full-pcpus-only":"true"`)
	})

	t.Run("with a checkpoint that it does not know, it falls back and says so", func(t *testing.T) {
		h := newHost(t, "newer")
		h.Run(c.Namespace(t), shapes.Pod("pinned", "4"))
		h.Write("kubelet/"+checkpoint.CPUFile, `{"version":9}`)
		awaitReady(t, h.StartReporter())
		awaitReport(t, c, h.Node.Name, "node-0 has 11 of 15 cpu free", "keelson.io/problem")
		AwaitStatus(t, c, false, `the reporter on newer cannot use the kubelet's checkpoints`, `unknown field "version"`)
	})

	t.Run("it leaves another exporter's report alone until that is deleted", func(t *testing.T) {
		h := newHost(t, "shared")
		foreign := h.Machine.NRT(h.Node.Name)
		Must(t, c.Create(t.Context(), foreign, client.FieldOwner("nfd-topology-updater")))
		CreateForTest(t, c, idleDaemonSet("keelson-reporter"))
		awaitReady(t, h.StartReporter())
		AwaitStatus(t, c, false, "stands aside for another exporter", "shared (nfd-topology-updater)")
		Must(t, Want("the writes", schedulertest.ReadReport(t, c, h.Node.Name).Generation, 1))
		Must(t, c.Delete(t.Context(), foreign))
		awaitReport(t, c, h.Node.Name, "keelson.io/version")
	})

	t.Run("a report with no heartbeat is counted and named", func(t *testing.T) {
		h := newHost(t, "silent")
		report := h.Machine.OwnReport(h.Node.Name)
		report.Annotations = map[string]string{facts.HeartbeatAnnotation: time.Now().Add(-time.Hour).Format(time.RFC3339)}
		CreateForTest(t, c, report)
		AwaitStatus(t, c, false, "the reporter has stopped writing", "silent (60m)")
		Eventually(t, func() error {
			return Want("stale reports", c.Scrape(t, keelson).Sum("keelson_scheduler_stale_reports"), 1)
		})
	})
}

// idleDaemonSet selects no node.
func idleDaemonSet(name string) *appsv1.DaemonSet {
	labels := map[string]string{"app": name}
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{NodeSelector: labels, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
			},
		},
	}
}
