package ray_test

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	routev1 "github.com/openshift/api/route/v1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func rayDaemon(t *testing.T, c *Cluster, settings string) *daemon.Process {
	return c.Daemon(t, "--modules", "ray", "--config", ConfigFile(t, "modules: {ray: {"+settings+"}}"))
}

func TestRayIsPublishedOnlyBehindAuthentication(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	keelson := rayDaemon(t, c, "ingressDomain: example.com, ingress: {useDefaultCertificate: true}")
	var status atomic.Int32
	status.Store(http.StatusOK)
	dashboard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) }))
	defer dashboard.Close()

	// Nothing is published while a policy cannot be written.
	obstacle := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace(t), Name: raytest.DemoHeadPolicy}}
	Must(t, c.Create(t.Context(), obstacle))
	cluster, _ := raytest.CreateCluster(t, c, obstacle.Namespace)
	published := func(want string) func() error {
		return func() error {
			var list networkingv1.IngressList
			err, names := c.List(t.Context(), &list), []string{}
			for _, in := range list.Items {
				names = append(names, in.Name)
			}
			return errors.Join(err, Want("the Ingresses", fmt.Sprint(names), want))
		}
	}
	c.AwaitEvent(t, cluster.Namespace, "NameTaken", raytest.DemoHeadPolicy)
	Must(t, errors.Join(published("[]")(), c.Delete(t.Context(), obstacle)))

	c.Merge(t, cluster, `{"spec":{"headGroupSpec":{"rayStartParams":{"dashboard-port":"%d"}}}}`, dashboard.Listener.Addr().(*net.TCPAddr).Port)
	moveHead := func(pod string) {
		Must(t, c.Status().Patch(t.Context(), cluster, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"head":{"podIP":"127.0.0.1","podName":%q}}}`, pod))))
	}
	moveHead("first")
	c.AwaitEvent(t, cluster.Namespace, "DashboardNotPublished", "status 200")
	Eventually(t, published("[rayclient-demo]"))
	status.Store(http.StatusUnauthorized)
	Eventually(t, published("[ray-dashboard-demo rayclient-demo]"))
	Must(t, c.Delete(t.Context(), Read[networkingv1.Ingress](t, c, cluster.Namespace, "rayclient-demo")))
	Eventually(t, published("[ray-dashboard-demo rayclient-demo]"))
	status.Store(http.StatusOK)
	moveHead("downgraded")
	Eventually(t, published("[rayclient-demo]"))

	// KubeRay's own Ingress is let through on the same proof.
	c.Merge(t, cluster, `{"spec":{"headGroupSpec":{"enableIngress":true}}}`)
	routerAdmitted := func(want bool) func() error {
		return func() error {
			rules := Read[networkingv1.NetworkPolicy](t, c, cluster.Namespace, raytest.DemoHeadPolicy).Spec.Ingress
			return Want("whether the router reaches the dashboard", slices.ContainsFunc(rules, func(rule networkingv1.NetworkPolicyIngressRule) bool {
				return Contains(rule.String(), "ingress-nginx", cluster.Spec.HeadGroupSpec.RayStartParams["dashboard-port"]) == nil
			}), want)
		}
	}
	Eventually(t, routerAdmitted(false))
	status.Store(http.StatusUnauthorized)
	moveHead("upgraded")
	Eventually(t, routerAdmitted(true))

	Must(t, keelson.Stop())
	moving := c.Namespace(t)
	rayDaemon(t, c, "warnNamespaces: ["+moving+"]")
	Eventually(t, published("[]"))
	untouched, heard := raytest.CreateCluster(t, c, moving)
	Must(t, errors.Join(Contains(heard, "not protected", `auth "token"`), Want("its auth", untouched.Spec.AuthOptions, nil)))
}

func TestRayCountsAsHavingNoTokenUnderACRDThatDropsIt(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0")
	crd := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}}
	crd.SetName("rayclusters.ray.io")
	Must(t, c.Patch(t.Context(), crd, client.RawPatch(types.JSONPatchType,
		[]byte(`[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/authOptions"}]`))))
	var cluster *rayv1.RayCluster
	Eventually(t, func() (err error) {
		var heard string
		cluster, heard = raytest.CreateCluster(t, c, c.Namespace(t))
		return Contains(heard, "CRD is too old")
	})
	for _, rule := range Read[networkingv1.NetworkPolicy](t, c, cluster.Namespace, raytest.DemoHeadPolicy).Spec.Ingress {
		if neighbours := rule.From[0].PodSelector; neighbours != nil && len(neighbours.MatchLabels) == 0 {
			for _, port := range rule.Ports {
				Must(t, Want("whether neighbours reach the dashboard", port.Port.IntVal == 8265, false))
			}
		}
	}
	Must(t, Refused(c.Patch(t.Context(), cluster, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"headGroupSpec":{"enableIngress":true}}}`))), "no token auth"))
}

func TestRayOnOpenShift(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	InstallCRDsFromModule(t, c, "github.com/openshift/api", "route/v1/zz_generated.crd-manifests/routes.crd.yaml")
	rights, err := manifest.Read(deploy.Files, "openshift.yaml")
	Must(t, err)
	c.ApplyAll(t, rights...)
	const settings = "ingressDomain: example.com, oauthProxyImage: proxy"
	keelson := rayDaemon(t, c, settings)
	cluster, _ := raytest.CreateCluster(t, c, c.Namespace(t))
	// The proxy is one more container, so it is added to the pod and not to the cluster.
	namespace, template := cluster.Namespace, cluster.Spec.HeadGroupSpec.Template
	rehearsed := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "head", Labels: template.Labels}}
	maps.Copy(rehearsed.Labels, map[string]string{"ray.io/cluster": "demo", "ray.io/node-type": "head"})
	Eventually(t, func() error { return c.Create(t.Context(), rehearsed, client.DryRunAll) })
	head := rehearsed.Spec
	cookie := func() string {
		return string(Read[corev1.Secret](t, c, namespace, head.Containers[1].Env[0].ValueFrom.SecretKeyRef.Name).Data["cookie_secret"])
	}
	dashboard, first := Read[routev1.Route](t, c, namespace, "ray-dashboard-demo"), cookie()
	binding := Read[rbacv1.ClusterRoleBinding](t, c, "", "keelson-ray-auth:"+namespace+":demo")
	Must(t, errors.Join(
		Want("the token", cluster.Spec.AuthOptions, nil), Want("the cookie's length", len(first), 32),
		Want("the dashboard's port", Read[corev1.Service](t, c, namespace, dashboard.Spec.To.Name).Spec.Ports[0].TargetPort.StrVal, head.Containers[1].Ports[0].Name),
		Want("the client's TLS", Read[routev1.Route](t, c, namespace, "rayclient-demo").Spec.TLS.Termination, routev1.TLSTerminationPassthrough),
		Want("the bound account", binding.Subjects[0].Name, Read[corev1.ServiceAccount](t, c, namespace, head.ServiceAccountName).Name)))

	running := CreatePod(t, c, namespace, &corev1.Pod{Spec: head, ObjectMeta: metav1.ObjectMeta{
		Name: "head", Labels: map[string]string{"ray.io/cluster": "demo", "ray.io/node-type": "head"},
	}})
	c.Merge(t, Read[corev1.ServiceAccount](t, c, namespace, head.ServiceAccountName), `{"imagePullSecrets":[{"name":"late"}]}`)
	Must(t, errors.Join(keelson.Stop(), c.Delete(t.Context(), dashboard)))
	keelson = rayDaemon(t, c, settings)
	dashboard = Read[routev1.Route](t, c, namespace, dashboard.Name)
	Must(t, errors.Join(Want("the cookie after a restart", cookie(), first), Want("whether the head stays", Gone(t, c, running)() != nil, true), c.Delete(t.Context(), binding)))
	binding = Read[rbacv1.ClusterRoleBinding](t, c, "", binding.Name)

	// With OAuth off, finalizers are still honoured: ours, and that of a cluster which CodeFlare made.
	Must(t, keelson.Stop())
	inherited := c.Namespace(t)
	rayDaemon(t, c, "namespaces: ["+namespace+"]")
	Eventually(t, Gone(t, c, dashboard))
	theirs, _ := raytest.CreateCluster(t, c, inherited)
	c.Merge(t, theirs, `{"metadata":{"finalizers":["ray.openshift.ai/oauth-finalizer"]}}`)
	left := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "demo-" + inherited + "-auth"}, RoleRef: binding.RoleRef,
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: inherited, Name: "demo-oauth-proxy"}},
	}
	c.Merge(t, cluster, `{"metadata":{"finalizers":["ray.openshift.ai/oauth-finalizer","example.com/lingers"]}}`)
	Must(t, errors.Join(c.Create(t.Context(), left), c.Delete(t.Context(), theirs), c.Delete(t.Context(), cluster)))
	Eventually(t, func() error {
		return errors.Join(Gone(t, c, theirs)(), Gone(t, c, left)(), Gone(t, c, binding)(),
			Want("whether only the other finalizer is left", slices.Equal(Read[rayv1.RayCluster](t, c, namespace, "demo").Finalizers, []string{"example.com/lingers"}), true))
	})
}

func TestRayAtRestWritesNothing(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	keelson := rayDaemon(t, c, "ingressDomain: example.com")
	cluster, _ := raytest.CreateCluster(t, c, c.Namespace(t))
	Read[networkingv1.Ingress](t, c, cluster.Namespace, "rayclient-demo")
	reconcileAgain := func(mark string) (writes float64) {
		passes := func() float64 {
			return c.Scrape(t, keelson).Sum("controller_runtime_reconcile_total", "controller", "ray")
		}
		before := passes()
		c.Annotate(t, cluster, "example.com/mark", mark)
		Eventually(t, func() error { return Want("whether it reconciled", passes() > before, true) })
		for _, resource := range []string{"secrets", "networkpolicies", "ingresses"} {
			byVerb := c.APIServerMetrics(t).By("apiserver_request_total", "verb", "resource", resource)
			writes += byVerb["APPLY"] + byVerb["PUT"] + byVerb["POST"] + byVerb["PATCH"]
		}
		return writes
	}
	reconcileAgain("a")
	first := reconcileAgain("b")
	Must(t, errors.Join(Want("whether writes are counted", first > 0, true), Want("the writes", reconcileAgain("c"), first)))
}
