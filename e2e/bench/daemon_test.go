package bench

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func BenchmarkFailover(b *testing.B) {
	c := newCluster(b, 1000)
	c.createNodeObjects()
	leader := c.Daemon(b)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		var seconds []float64
		for i := range *runs {
			c.schedule([]*corev1.Pod{shapes.Pod(fmt.Sprint("before-", int(signal), "-", i), "1")}, func() {})
			follower := c.Daemon(b)
			began := time.Now()
			// The pod comes once the old leader cannot be the one to bind it.
			bound := c.schedule([]*corev1.Pod{shapes.Pod(fmt.Sprint("after-", int(signal), "-", i), "1")}, func() {
				Must(b, leader.Signal(signal))
				<-leader.Exited
			})
			seconds = append(seconds, bound.Sub(began).Seconds())
			leader = follower
		}
		fmt.Printf("\nleader %s to the next bind: %.2f s %.2f\n", signal, median(seconds), seconds)
	}
}

func BenchmarkRestAndAdmission(b *testing.B) {
	const services, clusters, window = 100, 500, 30 * time.Second
	c := bin.Start(b, "--nodes", "20", "--replicas", "0")
	busy := c.Daemon(b)
	namespace := c.Namespace(b)
	shuffle := Example(b, "shuffle.yaml", namespace)
	ray := Example(b, "ray.yaml", namespace)[0]
	// The example's short periods would keep the stand-ins busy.
	for _, file := range []string{"coordinator.conf", "server.conf"} {
		text, _, _ := unstructured.NestedString(shuffle[0].Object, "data", file)
		Must(b, unstructured.SetNestedField(shuffle[0].Object, regexp.MustCompile(`(?m)^.* \d+$`).ReplaceAllString(text, ""), "data", file))
	}
	Eventually(b, func() error { return c.Create(b.Context(), ray.DeepCopy(), client.DryRunAll) })
	c.ApplyAll(b, shuffle[0])
	for obj, count := range map[*unstructured.Unstructured]int{shuffle[1]: services, ray: clusters} {
		for i := range count {
			named := obj.DeepCopy()
			named.SetName(fmt.Sprint("n", i))
			c.ApplyAll(b, named)
		}
	}
	Within(b, 5*time.Minute, func() error {
		var all v1alpha1.RemoteShuffleServiceList
		var policies networkingv1.NetworkPolicyList
		if err := c.List(b.Context(), &all); err != nil {
			return err
		}
		unready := slices.DeleteFunc(all.Items, func(rss v1alpha1.RemoteShuffleService) bool {
			return meta.IsStatusConditionTrue(rss.Status.Conditions, "Ready")
		})
		if len(unready) > 0 {
			return Want("unready services", len(unready), 0)
		}
		if err := c.List(b.Context(), &policies); err != nil {
			return err
		}
		return Want("policies", len(policies.Items), 2*clusters)
	})
	// A fresh replica's histograms hold none of the above.
	Must(b, busy.Stop())
	keelson := c.Daemon(b)
	writes := func() map[string]float64 {
		byKind := map[string]float64{}
		m := c.APIServerMetrics(b)
		for _, verb := range []string{"POST", "PUT", "PATCH", "APPLY", "DELETE"} {
			for kind, count := range m.By("apiserver_request_total", "resource", "verb", verb) {
				byKind[kind] += count
			}
		}
		return byKind
	}
	Eventually(b, func() error {
		m := c.Scrape(b, keelson)
		running := m.Sum("controller_runtime_active_workers") + m.Sum("keelson_shuffle_reconciles_running")
		return errors.Join(Want("queued work", m.Sum("workqueue_depth")+running, 0),
			Want("whether all is reconciled", m.Sum("controller_runtime_reconcile_total") >= services+clusters, true))
	})
	time.Sleep(restTime)
	writesBefore := writes()
	before := usageOf(b, keelson.PID())
	time.Sleep(window)
	after := usageOf(b, keelson.PID())
	written := writes()
	for kind := range written {
		written[kind] -= writesBefore[kind]
	}
	maps.DeleteFunc(written, func(_ string, count float64) bool { return count == 0 })
	fmt.Printf("\nat rest for %s: %.2f%% of a core, %.0f MiB resident; writes by anyone: %v\n", window, 100*(after.cpuSeconds-before.cpuSeconds)/window.Seconds(), after.residentMiB, written)

	server := Read[corev1.Pod](b, c, namespace, "rss-shuffle-server-n0-0")
	sendDryRuns(b, c, server, ray, shuffle[1])
	printLatencies(b, c, keelson)

	Must(b, keelson.Stop())
	keelson = c.Daemon(b)
	large := withWorkerGroups(b, ray, 10)
	Eventually(b, func() error { return c.Create(b.Context(), large.DeepCopy(), client.DryRunAll) })
	idleUsage(b, keelson.PID())
	for range dryRuns {
		Must(b, c.Create(b.Context(), large.DeepCopy(), client.DryRunAll))
	}
	fmt.Println("with ten groups of workers:")
	printLatencies(b, c, keelson)
}

const dryRuns = 2000

func withWorkerGroups(b *testing.B, cluster *unstructured.Unstructured, count int) *unstructured.Unstructured {
	var groups []any
	for i := range count {
		copied, _, err := unstructured.NestedSlice(cluster.Object, "spec", "workerGroupSpecs")
		Must(b, err)
		copied[0].(map[string]any)["groupName"] = fmt.Sprint("group-", i)
		groups = append(groups, copied[0])
	}
	large := cluster.DeepCopy()
	Must(b, unstructured.SetNestedSlice(large.Object, groups, "spec", "workerGroupSpecs"))
	return large
}

func sendDryRuns(b *testing.B, c *Cluster, server *corev1.Pod, created ...*unstructured.Unstructured) {
	dryRun := metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	for range dryRuns {
		for _, obj := range created {
			Must(b, c.Create(b.Context(), obj.DeepCopy(), client.DryRunAll))
		}
		err := c.Delete(b.Context(), server, client.DryRunAll)
		Must(b, Want("whether a deletion is refused", apierrors.IsTooManyRequests(err), true))
		err = c.SubResource("eviction").Create(b.Context(), server, &policyv1.Eviction{DeleteOptions: &dryRun})
		Must(b, Want("whether an eviction is refused", apierrors.IsTooManyRequests(err), true))
	}
}

func printLatencies(b *testing.B, c *Cluster, keelson *daemon.Process) {
	for _, series := range c.Scrape(b, keelson)["controller_runtime_webhook_latency_seconds"].GetMetric() {
		h := series.GetHistogram()
		fmt.Printf("%s: %d requests, median under %.2f ms, p99 under %.2f ms\n", series.Label[0].GetValue(), h.GetSampleCount(), 1000*quantile(h, 0.5), 1000*quantile(h, 0.99))
	}
}

// quantile is the upper bound of the native histogram's bucket that holds it.
func quantile(h *dto.Histogram, q float64) float64 {
	var count, seen int64
	deltas := h.GetPositiveDelta()
	index := int32(0)
	for _, span := range h.GetPositiveSpan() {
		index += span.GetOffset()
		for range span.GetLength() {
			count += deltas[0]
			deltas = deltas[1:]
			seen += count
			if float64(seen) >= q*float64(h.GetSampleCount()) {
				return math.Exp2(float64(index) * math.Exp2(-float64(h.GetSchema())))
			}
			index++
		}
	}
	return math.Inf(1)
}
