package platform_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// revoke takes a resource out of one of keelson's ClusterRoles, until the returned function is called.
func revoke(t *testing.T, c *Cluster, roleName, resource string) (grant func()) {
	t.Helper()
	role := Read[rbacv1.ClusterRole](t, c, "", roleName)
	whole := role.DeepCopy().Rules
	for i := range role.Rules {
		role.Rules[i].Resources = slices.DeleteFunc(role.Rules[i].Resources, func(r string) bool { return r == resource })
	}
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return len(rule.Resources) == 0 })
	Must(t, c.Update(t.Context(), role))
	return func() {
		role.Rules = whole
		Must(t, c.Update(t.Context(), role))
	}
}

// awaitDegraded waits until exactly these modules are degraded, in alphabetical order.
func awaitDegraded(t *testing.T, c *Cluster, keelson *daemon.Process, want ...string) {
	t.Helper()
	Eventually(t, func() error {
		var degraded []string
		for module, value := range c.Scrape(t, keelson).By("keelson_module_degraded", "module") {
			if value == 1 {
				degraded = append(degraded, module)
			}
		}
		slices.Sort(degraded)
		return Want("the degraded modules", fmt.Sprint(degraded), fmt.Sprint(want))
	})
}

func podIsScheduled(t *testing.T, c *Cluster) {
	t.Helper()
	AwaitPhase(t, c, CreatePod(t, c, c.Namespace(t), shapes.Pod("pod", "1")), corev1.PodRunning)
}

func TestAModuleThatLacksAPermissionIsDegradedAlone(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0")
	c.RightsMayLapse = true
	grant := revoke(t, c, "keelson-ray", "ingresses")
	// This returns once the replica is ready.
	keelson := c.Daemon(t)

	Step(t, "status, the metric and the log blame that module, and say why", func(t *testing.T) {
		awaitDegraded(t, c, keelson, "ray")
		AwaitStatus(t, c, false, "degraded: cannot watch Ingress objects", "may not get ingresses.networking.k8s.io")
		Eventually(t, func() error {
			return Contains(ReadFile(t, keelson.Log), `"msg":"The module is degraded"`, `"module":"ray","problems":["cannot watch Ingress`)
		})
	})
	Step(t, "the other modules work", func(t *testing.T) {
		podIsScheduled(t, c)
		shuffletest.NewService(t, c).Apply().Settle()
	})
	Step(t, "it recovers by itself", func(t *testing.T) {
		grant()
		awaitDegraded(t, c, keelson)
		cluster, _ := raytest.CreateCluster(t, c, c.Namespace(t))
		Read[corev1.Secret](t, c, cluster.Namespace, raytest.DemoCA)
		AwaitStatus(t, c, true)
	})
	Step(t, "a follower notices the loss of a permission that only writes need", func(t *testing.T) {
		follower := c.Daemon(t)
		grant := revoke(t, c, "keelson-lifecycle", "pods/eviction")
		awaitDegraded(t, c, follower, "lifecycle")
		AwaitStatus(t, c, false, "degraded: keelson's service account may not create pods/eviction")
		grant()
		awaitDegraded(t, c, follower)
		Must(t, Want("whether the leader has ever exited", HasExited(keelson), false))
	})
}

// hideAPI makes the API server behind a proxy seem not to serve the paths with a prefix, while hidden is true.
func hideAPI(hidden *atomic.Bool, prefix string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if hidden.Load() && strings.HasPrefix(r.URL.Path, prefix) {
				http.NotFound(w, r)
				return
			}
			// In its older form, the list of API groups leaves out their resources, so a client has to ask each group.
			if r.URL.Path == "/apis" {
				r.Header.Set("Accept", "application/json")
			}
			next.ServeHTTP(w, r)
		})
	}
}

func TestAModuleThatLacksAnAPIIsDegradedAlone(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0")
	var noAutoscaling, noStorage, noReports atomic.Bool
	proxy := NewAPIProxy(t, c,
		hideAPI(&noAutoscaling, "/apis/autoscaling/v2"),
		hideAPI(&noStorage, "/apis/storage.k8s.io/v1"),
		hideAPI(&noReports, "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"))
	noAutoscaling.Store(true)
	noStorage.Store(true)
	keelson := c.Daemon(t, "--kubeconfig", proxy.Kubeconfig)

	Step(t, "the daemon starts, and the other modules work", func(t *testing.T) {
		awaitDegraded(t, c, keelson, "scheduler", "shuffle")
		AwaitStatus(t, c, false, "degraded: cannot watch HorizontalPodAutoscaler objects")
		cluster, _ := raytest.CreateCluster(t, c, c.Namespace(t))
		Read[corev1.Secret](t, c, cluster.Namespace, raytest.DemoCA)
	})
	Step(t, "each recovers by itself", func(t *testing.T) {
		noStorage.Store(false)
		podIsScheduled(t, c)
		awaitDegraded(t, c, keelson, "shuffle")
		noAutoscaling.Store(false)
		awaitDegraded(t, c, keelson)
		shuffletest.NewService(t, c).Apply().Settle()
	})
	Step(t, "the scheduler places no pod by reports that it can no longer follow", func(t *testing.T) {
		noReports.Store(true)
		proxy.Expire("noderesourcetopologies")
		// The watch breaks at its next event, which this pod causes.
		CreatePod(t, c, c.Namespace(t), shapes.Pod("pod", "1"))
		awaitDegraded(t, c, keelson, "scheduler")
		waiting := CreatePod(t, c, c.Namespace(t), shapes.Pod("pod", "1"))
		AwaitUnschedulable(t, c, waiting, "the scheduler is degraded: cannot watch NodeResourceTopology objects")
		noReports.Store(false)
		AwaitPhase(t, c, waiting, corev1.PodRunning)
	})
}

func TestAnUndecodableObjectIsNamedUntilItIsMended(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--nodes", "1")
	InstallCRDsFromModule(t, c, "github.com/ray-project/kuberay/ray-operator", "config/crd/bases/ray.io_rayjobs.yaml")
	// Stored before keelson starts, this is in the informer's first list.
	job := FromYAML(t, c.Namespace(t), `{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: bad},
  spec: {submitterPodTemplate: {spec: {containers: [], overhead: {cpu: "1e0.5"}}}}}`)
	Must(t, c.Create(t.Context(), job))
	keelson := c.Daemon(t)
	awaitCount := func(crd string, want float64) {
		Eventually(t, func() error {
			metrics := c.Scrape(t, keelson)
			return errors.Join(
				Want("undecodable objects of "+crd, metrics.Sum("keelson_undecodable_objects", "crd", crd), want),
				Want("degraded modules", metrics.Sum("keelson_module_degraded"), 0))
		})
	}

	Step(t, "one that was listed", func(t *testing.T) {
		const field = "spec.submitterPodTemplate.spec.overhead.cpu"
		awaitCount("rayjobs.ray.io", 1)
		c.AwaitEvent(t, job.GetNamespace(), "Undecodable", field)
		AwaitStatus(t, c, false, "cannot decode rayjobs.ray.io "+job.GetNamespace()+"/bad: "+field)
		c.Merge(t, job, `{"spec":{"submitterPodTemplate":{"spec":{"overhead":{"cpu":"1"}}}}}`)
		awaitCount("rayjobs.ray.io", 0)
		AwaitStatus(t, c, true)
	})
	Step(t, "one that comes through the watch, and is deleted", func(t *testing.T) {
		c.Merge(t, job, `{"spec":{"submitterPodTemplate":{"spec":{"overhead":{"cpu":"1e-999999999"}}}}}`)
		awaitCount("rayjobs.ray.io", 1)
		Must(t, c.Delete(t.Context(), job))
		awaitCount("rayjobs.ray.io", 0)
	})
}
