package platform_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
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

func watches(t *testing.T, c *Cluster) map[string]float64 {
	t.Helper()
	return c.APIServerMetrics(t).By("apiserver_longrunning_requests", "resource", "verb", "WATCH")
}

func TestModulesShareOneWatchOfEachKindAndOneLease(t *testing.T) {
	c := bin.Start(t, "--replicas", "0", "--nodes", "1", "--config", ConfigFile(t, oneAgent))
	before := watches(t, c)
	shuffle := "pods nodes customresourcedefinitions remoteshuffleservices configmaps services serviceaccounts deployments statefulsets horizontalpodautoscalers poddisruptionbudgets"
	ray := "pods limitranges customresourcedefinitions rayclusters secrets networkpolicies ingresses mutatingwebhookconfigurations"
	lifecycle := "pods nodes customresourcedefinitions customnoderesources customnodeconfigs daemonsets"
	scheduler := "pods nodes customresourcedefinitions customnoderesources noderesourcetopologies namespaces poddisruptionbudgets " +
		"persistentvolumes persistentvolumeclaims storageclasses csinodes csidrivers csistoragecapacities volumeattachments " +
		"resourceclaims resourceslices deviceclasses devicetaintrules"
	for modules, kinds := range map[string]string{
		"*": strings.Join([]string{shuffle, ray, lifecycle, scheduler}, " "), "": "",
		"shuffle": shuffle, "ray": ray, "lifecycle": lifecycle, "scheduler": scheduler,
	} {
		awaitAdded := func(kinds string, replicas float64) {
			t.Helper()
			want := map[string]float64{}
			for kind := range strings.FieldsSeq(kinds) {
				want[kind] = replicas
			}
			Eventually(t, func() error {
				added := watches(t, c)
				for kind := range added {
					added[kind] -= before[kind]
				}
				maps.DeleteFunc(added, func(_ string, n float64) bool { return n == 0 })
				return Want(fmt.Sprintf("the difference in watches with --modules=%q (-want +got)", modules), cmp.Diff(want, added), "")
			})
		}
		keelson := c.Daemon(t, "--modules", modules)
		LeaderOf(t, c, keelson)
		awaitAdded(kinds, 1)
		// A follower is as warm as the leader.
		follower := c.Daemon(t, "--modules", modules)
		awaitAdded(kinds, 2)
		Must(t, follower.Stop())
		webhooks := modules == "*" || modules == "ray" || modules == "shuffle"
		Must(t, Want("whether a webhook port is open with --modules="+modules, keelson.Address("webhook") != "", webhooks))

		var leases coordinationv1.LeaseList
		Must(t, c.List(t.Context(), &leases))
		for _, lease := range leases.Items {
			if name := lease.Namespace + "/" + lease.Name; !strings.HasPrefix(name, "kube-system/apiserver-") {
				Must(t, Want("a Lease", name, "keelson-system/keelson"))
			}
		}
		Must(t, keelson.Stop())
		Must(t, Want("the holder after a clean stop", *Read[coordinationv1.Lease](t, c, "keelson-system", "keelson").Spec.HolderIdentity, ""))
		awaitAdded("", 0)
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
		c.Merge(t, Read[corev1.Secret](t, c, "keelson-system", "keelson-webhook-ca"), `{"stringData":{"tls.key":"damaged"}}`)
		before := Read[admissionv1.MutatingWebhookConfiguration](t, c, "", "keelson-ray").Webhooks[0].ClientConfig.CABundle
		keelson := c.Daemon(t, "--modules", "ray")
		after := Read[admissionv1.MutatingWebhookConfiguration](t, c, "", "keelson-ray").Webhooks[0].ClientConfig.CABundle
		Must(t, Want("whether the bundle changed", string(before) != string(after), true))
		Eventually(t, func() error { _, err := newCluster(t); return err })
		Must(t, keelson.Stop())
	})
}

func TestAnAbsentCRDIsAWait(t *testing.T) {
	c := bin.Start(t, "--crds=false", "--nodes", "0", "--replicas", "0")
	keelson := c.Daemon(t)
	LeaderOf(t, c, keelson)
	installed := func(want float64) func() error {
		return func() error {
			m := c.Scrape(t, keelson)
			return errors.Join(Want("CRDs followed", len(m.By("keelson_crd_installed", "crd")), 5), Want("CRDs installed", m.Sum("keelson_crd_installed"), want))
		}
	}
	crds, err := manifest.Read(deploy.Files, "crds/*.yaml")
	Must(t, err)
	for range 2 {
		Eventually(t, installed(0))
		Eventually(t, func() error { return manifest.InstallCRD(t.Context(), c, crds[0]) })
		Eventually(t, installed(1))
		namespace := c.Namespace(t)
		for _, obj := range Example(t, "shuffle.yaml", namespace) {
			Eventually(t, func() error { return manifest.Apply(t.Context(), c, obj) })
		}
		Eventually(t, func() error {
			return Want("the phase", Read[v1alpha1.RemoteShuffleService](t, c, namespace, "demo").Status.Phase, v1alpha1.Pending)
		})
		Must(t, c.Delete(t.Context(), crds[0]))
	}
	Eventually(t, installed(0))

	InstallCRDsFromModule(t, c, "github.com/ray-project/kuberay/ray-operator", "config/crd/bases/ray.io_rayclusters.yaml")
	late, _ := raytest.CreateCluster(t, c, "default")
	Read[corev1.Secret](t, c, late.Namespace, raytest.DemoCA)
}
