package platform_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

const oneAgent = "modules: {lifecycle: {agents: [{name: agent, namespace: default, selector: app=agent}]}}\n"

// openWatches counts the API server's watches, by resource.
func openWatches(t *testing.T, c *Cluster) map[string]float64 {
	t.Helper()
	return c.APIServerMetrics(t).By("apiserver_longrunning_requests", "resource", "verb", "WATCH")
}

// awaitNewWatches waits until each replica has added one watch of each resource, and no other watch.
func awaitNewWatches(t *testing.T, c *Cluster, before map[string]float64, resources string, replicas float64) {
	t.Helper()
	want := map[string]float64{}
	for resource := range strings.FieldsSeq(resources) {
		want[resource] = replicas
	}
	Eventually(t, func() error {
		added := openWatches(t, c)
		for resource := range added {
			added[resource] -= before[resource]
		}
		maps.DeleteFunc(added, func(_ string, n float64) bool { return n == 0 })
		return Want("the difference in watches (-want +got)", cmp.Diff(want, added), "")
	})
}

func TestModulesShareOneWatchOfEachKindAndOneLease(t *testing.T) {
	const (
		shuffle = `pods nodes customresourcedefinitions remoteshuffleservices configmaps services serviceaccounts
			deployments statefulsets horizontalpodautoscalers poddisruptionbudgets `
		ray = `pods limitranges customresourcedefinitions rayclusters secrets networkpolicies ingresses
			mutatingwebhookconfigurations `
		lifecycle = `pods nodes customresourcedefinitions customnoderesources customnodeconfigs daemonsets `
		scheduler = `pods nodes customresourcedefinitions customnoderesources noderesourcetopologies namespaces
			poddisruptionbudgets persistentvolumes persistentvolumeclaims storageclasses csinodes csidrivers
			csistoragecapacities volumeattachments resourceclaims resourceslices deviceclasses devicetaintrules podgroups `
	)
	c := bin.Start(t, "--replicas", "0", "--nodes", "1", "--config", ConfigFile(t, oneAgent))
	before := openWatches(t, c)
	for name, tc := range map[string]struct {
		modules, watches string
		webhooks         bool
	}{
		"every module": {modules: "*", watches: shuffle + ray + lifecycle + scheduler, webhooks: true},
		"no module":    {},
		"shuffle":      {modules: "shuffle", watches: shuffle, webhooks: true},
		"ray":          {modules: "ray", watches: ray, webhooks: true},
		"lifecycle":    {modules: "lifecycle", watches: lifecycle},
		"scheduler":    {modules: "scheduler", watches: scheduler},
	} {
		Step(t, name, func(t *testing.T) {
			keelson := c.Daemon(t, "--modules", tc.modules)
			LeaderOf(t, c, keelson)

			t.Run("the leader has one watch of each kind that it needs", func(t *testing.T) {
				awaitNewWatches(t, c, before, tc.watches, 1)
			})
			t.Run("a follower has the same watches", func(t *testing.T) {
				follower := c.Daemon(t, "--modules", tc.modules)
				awaitNewWatches(t, c, before, tc.watches, 2)
				Must(t, follower.Stop())
			})
			t.Run("the webhook port is open only if a module needs it", func(t *testing.T) {
				Must(t, Want("whether the port is open", keelson.Address("webhook") != "", tc.webhooks))
			})
			t.Run("there is one Lease", func(t *testing.T) {
				var leases coordinationv1.LeaseList
				Must(t, c.List(t.Context(), &leases))
				for _, lease := range leases.Items {
					key := lease.Namespace + "/" + lease.Name
					if !strings.HasPrefix(key, "kube-system/apiserver-") {
						Must(t, Want("a Lease", key, "keelson-system/keelson"))
					}
				}
			})
			t.Run("a clean stop releases the Lease and the watches", func(t *testing.T) {
				Must(t, keelson.Stop())
				lease := Read[coordinationv1.Lease](t, c, "keelson-system", "keelson")
				Must(t, Want("the holder", *lease.Spec.HolderIdentity, ""))
				awaitNewWatches(t, c, before, "", 0)
			})
		})
	}
}

func TestReplicas(t *testing.T) {
	c := bin.Start(t, "--replicas", "0", "--nodes", "1", "--config", ConfigFile(t, QuickElection))
	newCluster := func(t *testing.T) (protected bool, _ error) {
		cluster := Example(t, "ray.yaml", c.Namespace(t))[0]
		err := c.Create(t.Context(), cluster)
		return cluster.GetAnnotations()["keelson.io/ray-profile"] != "", err
	}

	t.Run("one endpoint has our metrics, controller-runtime's and the scheduler's", func(t *testing.T) {
		keelson := c.Daemon(t)
		AwaitPhase(t, c, CreatePod(t, c, c.Namespace(t), shapes.Pod("pod", "1")), corev1.PodRunning)
		Eventually(t, func() error {
			m := c.Scrape(t, keelson)
			return errors.Join(
				Want("modules enabled", m.Sum("keelson_module_enabled"), 4),
				Want("any reconcile", m.Sum("controller_runtime_reconcile_total") > 0, true),
				Want("pods scheduled", m.Sum("scheduler_schedule_attempts_total", "result", "scheduled", "profile", "keelson"), 1))
		})
		Must(t, keelson.Stop())
	})

	t.Run("a follower serves admission, and schedules once the leader is killed", func(t *testing.T) {
		first := c.Daemon(t)
		LeaderOf(t, c, first)
		second := c.Daemon(t)
		Must(t, Want("keelson_leader on the follower", c.Scrape(t, second).Sum("keelson_leader"), 0))
		first.Kill()
		Eventually(t, func() error {
			protected, err := newCluster(t)
			return errors.Join(err, Want("protected", protected, true))
		})
		AwaitPhase(t, c, CreatePod(t, c, c.Namespace(t), shapes.Pod("pod", "1")), corev1.PodRunning)
		Must(t, second.Stop())
	})

	t.Run("a module that is off blocks nobody, and protects again once it is on", func(t *testing.T) {
		off := c.Daemon(t, "--modules", "lifecycle")
		Eventually(t, func() error {
			protected, err := newCluster(t)
			return errors.Join(err, Want("protected", protected, false))
		})
		Must(t, off.Stop())
		again := c.Daemon(t, "--modules", "ray")
		Eventually(t, func() error {
			protected, err := newCluster(t)
			return errors.Join(err, Want("protected", protected, true))
		})
		Must(t, again.Stop())
	})

	t.Run("a damaged CA is replaced, and the API server is told", func(t *testing.T) {
		ca := Read[corev1.Secret](t, c, "keelson-system", "keelson-webhook-ca")
		c.Merge(t, ca, `{"stringData":{"tls.key":"damaged"}}`)
		before := caBundle(t, c)
		keelson := c.Daemon(t, "--modules", "ray")
		after := caBundle(t, c)
		Must(t, Want("whether the bundle changed", string(before) != string(after), true))
		Eventually(t, func() error {
			_, err := newCluster(t)
			return err
		})
		Must(t, keelson.Stop())
	})
}

func TestAnAbsentCRDIsAWait(t *testing.T) {
	c := bin.Start(t, "--crds=false", "--nodes", "0", "--replicas", "0")
	keelson := c.Daemon(t)
	LeaderOf(t, c, keelson)
	awaitInstalled := func(t *testing.T, want float64) {
		t.Helper()
		Eventually(t, func() error {
			m := c.Scrape(t, keelson)
			return errors.Join(
				Want("CRDs followed", len(m.By("keelson_crd_installed", "crd")), 8),
				Want("CRDs installed", m.Sum("keelson_crd_installed"), want),
			)
		})
	}
	crds, err := manifest.Read(deploy.Files, "crds/*.yaml")
	Must(t, err)
	installUseAndRemove := func(t *testing.T) {
		Eventually(t, func() error { return manifest.InstallCRD(t.Context(), c, crds[0]) })
		awaitInstalled(t, 1)
		namespace := c.Namespace(t)
		for _, obj := range Example(t, "shuffle.yaml", namespace) {
			Eventually(t, func() error { return manifest.Apply(t.Context(), c, obj) })
		}
		Eventually(t, func() error {
			rss := Read[v1alpha1.RemoteShuffleService](t, c, namespace, "demo")
			return Want("the phase", rss.Status.Phase, v1alpha1.Pending)
		})
		Must(t, c.Delete(t.Context(), crds[0]))
		awaitInstalled(t, 0)
	}

	Step(t, "the metric shows each CRD as absent", func(t *testing.T) { awaitInstalled(t, 0) })
	Step(t, "shuffle starts when its CRD arrives", installUseAndRemove)
	Step(t, "shuffle starts again when its CRD returns", installUseAndRemove)
	Step(t, "ray starts when its CRD arrives", func(t *testing.T) {
		InstallCRDsFromModule(t, c, "github.com/ray-project/kuberay/ray-operator", "config/crd/bases/ray.io_rayclusters.yaml")
		cluster, _ := raytest.CreateCluster(t, c, "default")
		Read[corev1.Secret](t, c, cluster.Namespace, raytest.DemoCA)
	})
}
