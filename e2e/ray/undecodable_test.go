package ray_test

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

const (
	cpuField = "spec.headGroupSpec.template.spec.resources.requests.cpu"
	// setHeadCPU changes no field that the webhook's matchConditions look at.
	setHeadCPU = `{"spec":{"headGroupSpec":{"template":{"spec":{"resources":{"requests":{"cpu":%q}}}}}}}`
	// setHeadCPUAndVersion goes through the webhook.
	setHeadCPUAndVersion = `{"spec":{"headGroupSpec":{"template":{"spec":{"resources":{"requests":{"cpu":%q}}}}},"rayVersion":%q}}`
)

func TestAnObjectThatCannotBeDecodedAffectsOnlyItself(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	InstallCRDsFromModule(t, c, "github.com/ray-project/kuberay/ray-operator", "config/crd/bases/ray.io_rayjobs.yaml")
	keelson := rayDaemon(t, c, "")
	awaitUndecodable := func(t *testing.T, clusters, jobs float64) {
		t.Helper()
		want := map[string]float64{"rayclusters.ray.io": clusters, "rayjobs.ray.io": jobs}
		Eventually(t, func() error {
			got := c.Scrape(t, keelson).By("keelson_undecodable_objects", "crd")
			return Want("the difference in the metric", cmp.Diff(want, got), "")
		})
	}

	// The objects are unstructured, because the test's own client could not decode them either.
	namespace := c.Namespace(t)
	cluster := raytest.Sample(t, "own-lists.yaml", namespace)
	Eventually(t, func() error { return c.Create(t.Context(), cluster) })
	awaitProtection(t, c, namespace)
	c.Merge(t, cluster, setHeadCPU, "1e0.5")
	job := FromYAML(t, namespace, `{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: job}, spec: {entrypoint: x, `+
		`clusterSelector: {ray.io/cluster: demo}, submitterPodTemplate: {spec: {containers: [], resources: {requests: {cpu: "1e0.5"}}}}}}`)
	Must(t, c.Create(t.Context(), job))

	step(t, "it is named in an Event, the metric and status", func(t *testing.T) {
		c.AwaitEvent(t, namespace, "Undecodable", cpuField)
		c.AwaitEvent(t, namespace, "Undecodable", "spec.submitterPodTemplate")
		awaitUndecodable(t, 1, 1)
		AwaitStatus(t, c, false, "rayclusters.ray.io "+namespace+"/demo", cpuField, "rayjobs.ray.io "+namespace+"/job")
	})
	step(t, "a new cluster in another namespace gets policies and a CA", func(t *testing.T) {
		expectNewClusterIsProtected(t, c)
	})

	Must(t, keelson.Stop())
	keelson = rayDaemon(t, c, "")

	step(t, "so does one after a restart", func(t *testing.T) {
		expectNewClusterIsProtected(t, c)
		awaitUndecodable(t, 1, 1)
	})
	step(t, "the cluster's own policy and CA are restored", func(t *testing.T) {
		var policy *networkingv1.NetworkPolicy
		Eventually(t, func() error {
			policy = Read[networkingv1.NetworkPolicy](t, c, namespace, raytest.DemoHeadPolicy)
			return Contains(policy.Spec.String(), "batch.kubernetes.io/job-name")
		})
		Must(t, c.Delete(t.Context(), policy.DeepCopy()))
		Must(t, c.Delete(t.Context(), Read[corev1.Secret](t, c, namespace, raytest.DemoCA)))
		awaitProtection(t, c, namespace)
		restored := Read[networkingv1.NetworkPolicy](t, c, namespace, raytest.DemoHeadPolicy)
		Must(t, Want("the change to the policy", cmp.Diff(policy.Spec, restored.Spec), ""))
		raytest.AwaitOpenPorts(t, c, namespace, "demo", "default", "")
	})
	step(t, "its pods still get TLS", func(t *testing.T) {
		templateLabels, _, err := unstructured.NestedStringMap(cluster.Object, "spec", "headGroupSpec", "template", "metadata", "labels")
		Must(t, err)
		podLabels := labels.Set{"ray.io/cluster": "demo", "ray.io/node-type": "head"}
		maps.Copy(podLabels, templateLabels)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "head", Labels: podLabels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "ray", Image: "ray"}}},
		}
		Must(t, c.Create(t.Context(), pod, client.DryRunAll))
		Must(t, Contains(pod.Spec.String(), "keelson-issue-cert", "RAY_USE_TLS"))
	})
	step(t, "a new bad value is refused by its field's name", func(t *testing.T) {
		Must(t, Refused(c.TryMerge(t.Context(), cluster, setHeadCPUAndVersion, "2e0.5", "2.55.0"), cpuField, "2e0.5"))
	})
	step(t, "an edit that adds no bad value goes through", func(t *testing.T) {
		c.Merge(t, cluster, setHeadCPUAndVersion, "1e0.5", "2.56.0")
	})
	step(t, "it can be corrected", func(t *testing.T) {
		c.Merge(t, cluster, setHeadCPUAndVersion, "1", "2.58.0")
		awaitUndecodable(t, 0, 1)
	})
	step(t, "it can be deleted, even with a finalizer for keelson to remove", func(t *testing.T) {
		c.Merge(t, cluster, setHeadCPU, "1e0.5")
		c.Merge(t, cluster, `{"metadata":{"finalizers":["ray.openshift.ai/oauth-finalizer"]}}`)
		awaitUndecodable(t, 1, 1)
		Must(t, c.Delete(t.Context(), cluster))
		Must(t, c.Delete(t.Context(), job))
		Eventually(t, Gone(t, c, cluster))
		awaitUndecodable(t, 0, 0)
	})
}
