package ray_test

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func labelledPod(t *testing.T, c *Cluster, namespace, name string, labels map[string]string) string {
	CreatePod(t, c, namespace, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	})
	return namespace + "/" + name
}

func TestRayOpensOnlyWhatItShould(t *testing.T) {
	t.Parallel()
	const recipe = "modules: {ray: {overrides: [{namespaces: [notebooks], tokenEnabled: false, dashboardPeers: [{podSelector: {}}]}, {namespaces: [own], networkPolicies: none}]}}\n"
	c := bin.Start(t, "--config", ConfigFile(t, recipe))
	raytest.RunKubeRay(t, c)
	named := func(t *testing.T, name string) string {
		Must(t, c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		Read[corev1.ServiceAccount](t, c, name, "default")
		return name
	}
	policy := func(t *testing.T, namespace, name, spec string) *unstructured.Unstructured {
		obj := FromYAML(t, namespace, "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: "+name+"}, spec: "+spec+"}")
		c.ApplyAll(t, obj)
		return obj
	}

	t.Run("a policy that restricts the pods, before or after, is not widened", func(t *testing.T) {
		namespace := c.Namespace(t)
		gateway := labelledPod(t, c, namespace, "gateway", map[string]string{"app": "gateway"})
		deny := policy(t, namespace, "deny", "{podSelector: {}, policyTypes: [Ingress]}")
		allow := policy(t, namespace, "gateway", "{podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: gateway}}}], ports: [{port: 8000}]}]}")
		raytest.CreateCluster(t, c, namespace)
		Read[networkingv1.NetworkPolicy](t, c, namespace, raytest.DemoHeadPolicy)
		raytest.AwaitOpenPorts(t, c, namespace, "demo", namespace, "")
		raytest.AwaitOpenPorts(t, c, namespace, "demo", gateway, "serve")
		out, err := raytest.Check(t, c, "demo", "-n", namespace, "--from", namespace)
		t.Log(out)
		Must(t, errors.Join(err, Contains(out, "minimal, as the head is also restricted by deny, gateway", "BLOCKED", "modules.ray.dashboardPeers",
			"Open to pods with app=gateway in namespace "+namespace+", by policy gateway")))

		Must(t, errors.Join(c.Delete(t.Context(), deny), c.Delete(t.Context(), allow)))
		raytest.AwaitOpenPorts(t, c, namespace, "demo", namespace, "dashboard client serve")
		// This one selects by a label that only the pod has.
		policy(t, namespace, "late", "{podSelector: {matchLabels: {added: later}}, policyTypes: [Ingress]}")
		raytest.AwaitPods(t, c, namespace)
		for _, pod := range c.Pods(t, namespace) {
			c.Merge(t, &pod, `{"metadata":{"labels":{"added":"later"}}}`)
		}
		raytest.AwaitOpenPorts(t, c, namespace, "demo", namespace, "")
	})

	t.Run("the operator is found by its rights, and not by its label", func(t *testing.T) {
		namespace, label := c.Namespace(t), map[string]string{"app.kubernetes.io/component": "kuberay-operator"}
		raytest.CreateCluster(t, c, namespace)
		impostor := labelledPod(t, c, c.Namespace(t), "impostor", label)
		AwaitStatus(t, c, false, "may write the status of RayClusters in "+namespace)
		Must(t, errors.Join(
			c.Create(t.Context(), &rbacv1.ClusterRole{
				ObjectMeta: metav1.ObjectMeta{Name: "kuberay"},
				Rules:      []rbacv1.PolicyRule{{APIGroups: []string{"ray.io"}, Resources: []string{"rayclusters/status"}, Verbs: []string{"update"}}},
			}),
			c.Create(t.Context(), &rbacv1.ClusterRoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: "kuberay"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "kuberay"},
				Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: "default"}},
			})))
		raytest.AwaitOpenPorts(t, c, namespace, "demo", labelledPod(t, c, "default", "kuberay", label), "dashboard")
		raytest.AwaitOpenPorts(t, c, namespace, "demo", impostor, "")
	})

	t.Run("KubeRay's Prometheus may scrape, and another is named", func(t *testing.T) {
		namespace, other := c.Namespace(t), c.Namespace(t)
		raytest.CreateCluster(t, c, namespace)
		labelledPod(t, c, other, "prometheus", map[string]string{"app.kubernetes.io/name": "prometheus"})
		AwaitStatus(t, c, false, "Prometheus in "+other+" cannot scrape")
		raytest.AwaitOpenPorts(t, c, namespace, "demo", named(t, "prometheus-system"), "metrics")
	})

	t.Run("a RayJob that selects the cluster may submit, by its Job's label", func(t *testing.T) {
		namespace := c.Namespace(t)
		policy(t, namespace, "deny", "{podSelector: {}, policyTypes: [Ingress]}")
		raytest.CreateCluster(t, c, namespace)
		c.ApplyAll(t, FromYAML(t, namespace, "{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: job}, spec: {entrypoint: x, clusterSelector: {ray.io/cluster: demo}}}"))
		raytest.AwaitOpenPorts(t, c, namespace, "demo", labelledPod(t, c, namespace, "submitter", map[string]string{"batch.kubernetes.io/job-name": "job"}), "dashboard")
		raytest.AwaitOpenPorts(t, c, namespace, "demo", labelledPod(t, c, namespace, "other", map[string]string{"batch.kubernetes.io/job-name": "other"}), "")
	})

	t.Run("workers on the host's network reach the head, except on the ports for clients", func(t *testing.T) {
		cluster := raytest.Sample(t, "own-lists.yaml", c.Namespace(t))
		groups, _, _ := unstructured.NestedSlice(cluster.Object, "spec", "workerGroupSpecs")
		Must(t, errors.Join(unstructured.SetNestedField(groups[0].(map[string]any), true, "template", "spec", "hostNetwork"),
			unstructured.SetNestedSlice(cluster.Object, groups, "spec", "workerGroupSpecs")))
		c.ApplyAll(t, cluster)
		raytest.AwaitPods(t, c, cluster.GetNamespace())
		Read[networkingv1.NetworkPolicy](t, c, cluster.GetNamespace(), raytest.DemoHeadPolicy)
		worker := rayPod(t, c, cluster.GetNamespace(), "worker")
		raytest.AwaitOpenPorts(t, c, worker.Namespace, "demo", worker.Namespace+"/"+worker.Name, "gcs metrics")
	})

	t.Run("a source's own egress policy is named", func(t *testing.T) {
		namespace := c.Namespace(t)
		raytest.CreateCluster(t, c, namespace)
		policy(t, namespace, "no-egress", "{podSelector: {}, policyTypes: [Egress]}")
		out, err := raytest.Check(t, c, "demo", "-n", namespace, "--from", namespace)
		Must(t, errors.Join(err, Contains(out, "its own egress is limited by no-egress")))
	})

	t.Run("the recipe for the CodeFlare SDK opens the dashboard to its namespace only", func(t *testing.T) {
		cluster, heard := raytest.CreateCluster(t, c, named(t, "notebooks"))
		Must(t, Want("its auth and warnings", fmt.Sprint(cluster.Spec.AuthOptions, heard), "<nil>"))
		Read[corev1.Secret](t, c, "notebooks", raytest.DemoCA)
		raytest.AwaitOpenPorts(t, c, "notebooks", "demo", "notebooks", "dashboard client serve")
		raytest.AwaitOpenPorts(t, c, "notebooks", "demo", "default", "")
	})

	t.Run("the administrator can switch the policies off", func(t *testing.T) {
		raytest.CreateCluster(t, c, named(t, "own"))
		Read[corev1.Secret](t, c, "own", raytest.DemoCA)
		raytest.AwaitOpenPorts(t, c, "own", "demo", "default", "dashboard client gcs serve metrics")
	})
}
