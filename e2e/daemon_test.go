package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shapes"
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
	ray := "customresourcedefinitions rayclusters secrets networkpolicies ingresses mutatingwebhookconfigurations"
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
		leaderOf(t, c, keelson)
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
	c := bin.Start(t, "--replicas", "0", "--nodes", "1", "--config", ConfigFile(t, quickElection))
	newCluster := func(t *testing.T) (protected bool, _ error) {
		cluster := Example(t, "ray.yaml", c.Namespace(t))[0]
		err := c.Create(t.Context(), cluster)
		return cluster.GetAnnotations()["keelson.io/ray-profile"] != "", err
	}

	t.Run("one endpoint has our metrics, controller-runtime's and the scheduler's", func(t *testing.T) {
		keelson := c.Daemon(t)
		awaitPhase(t, c, create(t, c, c.Namespace(t), shapes.Pod("pod", "1")), corev1.PodRunning)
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
		leaderOf(t, c, first)
		second := c.Daemon(t)
		Must(t, Want("keelson_leader on the follower", c.Scrape(t, second).Sum("keelson_leader"), 0))
		first.Kill()
		Eventually(t, func() error {
			protected, err := newCluster(t)
			return errors.Join(err, Want("protected", protected, true))
		})
		awaitPhase(t, c, create(t, c, c.Namespace(t), shapes.Pod("pod", "1")), corev1.PodRunning)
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
	leaderOf(t, c, keelson)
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

	installFromModule(t, c, "github.com/ray-project/kuberay/ray-operator", "config/crd/bases/ray.io_rayclusters.yaml")
	late, _ := createRay(t, c, "default")
	Read[corev1.Secret](t, c, late.Namespace, demoCA)
}

func TestPodsAreScheduledOnKubernetes134(t *testing.T) {
	args := []string{"--kubernetes-version", "1.34", "--nodes", "1"}
	// .ci/run names a real one.
	if binary := os.Getenv("KUBE_APISERVER_134"); binary != "" {
		args = append(args, "--kube-apiserver", binary)
	}
	c := bin.Start(t, args...)
	version, err := c.Kube.Discovery().ServerVersion()
	Must(t, errors.Join(err, Want("the API version", version.EmulationMinor, "34")))
	t.Log("API server", version.GitVersion)
	awaitPhase(t, c, create(t, c, "default", shapes.Pod("fits", "15")), corev1.PodRunning)
	awaitPhase(t, c, create(t, c, "default", shapes.Pod("fits-too", "10")), corev1.PodRunning)
	awaitRefusal(t, c, create(t, c, "default", shapes.Pod("other", "init 1", "4", "2")), "Insufficient cpu")
}

func TestInterleavedReplicasAreBatchedEvenOnKubernetes134(t *testing.T) {
	c := bin.Start(t, "--kubernetes-version", "1.34", "--nodes", "3", "--replicas", "0")
	var pods []*corev1.Pod
	for i := range 12 {
		pods = append(pods, create(t, c, "default", shapes.Pod(fmt.Sprintf("pod-%02d", i), fmt.Sprint(1+i%2))))
	}
	keelson := c.Daemon(t, "--modules", "scheduler")
	for _, pod := range pods {
		awaitPhase(t, c, pod, corev1.PodRunning)
	}
	// In the order of their names, no pod would follow its equal.
	Must(t, Want("whether any pod was batched", c.Scrape(t, keelson).Sum("scheduler_batch_attempts_total", "result", "hint_used") > 0, true))
}

func TestSandboxesKeepToThemselvesAndLeaveNothingBehind(t *testing.T) {
	first, second := bin.Start(t, "--nodes", "1"), bin.Start(t, "--nodes", "1")
	address := func(c *Cluster) string { return Read[corev1.Node](t, c, "", "node-0").Status.Addresses[0].Address }
	Must(t, Want("whether the node addresses differ", address(first) != address(second), true))
	Must(t, contains(first.Config.Host, "https://127.0.0.1:"))
	for _, name := range []string{"kubeconfig", "keelson.kubeconfig"} {
		info, err := os.Stat(filepath.Join(first.Dir, name))
		Must(t, err)
		Must(t, Want("the mode of "+name, info.Mode().Perm(), 0o600))
	}

	own := &corev1.Node{}
	own.Name = "own"
	Must(t, first.Create(t.Context(), own))
	untouched, control := shapes.Pod("untouched", "1"), shapes.Pod("control", "1")
	untouched.Spec.NodeName, control.Spec.NodeName = "own", "node-0"
	create(t, first, "default", untouched)
	awaitPhase(t, first, create(t, first, "default", control), corev1.PodRunning)
	Must(t, first.Get(t.Context(), client.ObjectKeyFromObject(untouched), untouched))
	Must(t, Want("the phase on a user's node", untouched.Status.Phase, corev1.PodPending))

	text, err := os.ReadFile(filepath.Join(first.Dir, "keelson-0.pid"))
	Must(t, err)
	var pid int
	_, err = fmt.Sscan(string(text), &pid)
	Must(t, errors.Join(err, first.Interrupt()))
	Must(t, Want("whether keelson is gone", errors.Is(syscall.Kill(pid, 0), syscall.ESRCH), true))
	left, err := filepath.Glob(filepath.Join(first.Dir, "*kubeconfig"))
	Must(t, errors.Join(err, Want("credentials left", len(left), 0)))
}
