package ray_test

import (
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	routev1 "github.com/openshift/api/route/v1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestRayOnOpenShift(t *testing.T) {
	t.Parallel()
	const publishing = "ingressDomain: example.com, oauthProxyImage: proxy"
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	InstallCRDsFromModule(t, c, "github.com/openshift/api", "route/v1/zz_generated.crd-manifests/routes.crd.yaml")
	permissions, err := manifest.Read(deploy.Files, "openshift.yaml")
	Must(t, err)
	c.ApplyAll(t, permissions...)
	namespace := c.Namespace(t)

	keelson := rayDaemon(t, c, "ingressDomain: example.com")
	step(t, "without the proxy's image, the module is degraded", func(t *testing.T) {
		Eventually(t, func() error {
			return Refused(c.Create(t.Context(), Example(t, "ray.yaml", namespace)[0]), "degraded", "oauthProxyImage is required")
		})
	})

	Must(t, keelson.Stop())
	keelson = rayDaemon(t, c, publishing)
	cluster, _ := raytest.CreateCluster(t, c, namespace)
	// The proxy is one more container, so it is added to the pod and not to the cluster.
	template := cluster.Spec.HeadGroupSpec.Template
	head := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "head", Labels: template.Labels}, Spec: template.Spec}
	maps.Copy(head.Labels, map[string]string{"ray.io/cluster": "demo", "ray.io/node-type": "head"})
	Eventually(t, func() error { return c.Create(t.Context(), head) })
	proxy := head.Spec.Containers[1]
	readCookie := func(t *testing.T) string {
		return string(Read[corev1.Secret](t, c, namespace, proxy.Env[0].ValueFrom.SecretKeyRef.Name).Data["cookie_secret"])
	}
	cookie := readCookie(t)
	dashboard := Read[routev1.Route](t, c, namespace, "ray-dashboard-demo")
	binding := Read[rbacv1.ClusterRoleBinding](t, c, "", "keelson-ray-auth:"+namespace+":demo")
	account := Read[corev1.ServiceAccount](t, c, namespace, head.Spec.ServiceAccountName)

	step(t, "the dashboard is behind the OAuth proxy instead of a token", func(t *testing.T) {
		service := Read[corev1.Service](t, c, namespace, dashboard.Spec.To.Name)
		Must(t, Want("the token", cluster.Spec.AuthOptions, nil))
		Must(t, Want("the dashboard's port", service.Spec.Ports[0].TargetPort.StrVal, proxy.Ports[0].Name))
		Must(t, Want("the cookie's length", len(cookie), 32))
		Must(t, Want("the bound account", binding.Subjects[0].Name, account.Name))
	})
	step(t, "the client's Route passes TLS through", func(t *testing.T) {
		route := Read[routev1.Route](t, c, namespace, "rayclient-demo")
		Must(t, Want("its termination", route.Spec.TLS.Termination, routev1.TLSTerminationPassthrough))
	})
	step(t, "a deleted binding is restored", func(t *testing.T) {
		Must(t, c.Delete(t.Context(), binding))
		binding = Read[rbacv1.ClusterRoleBinding](t, c, "", binding.Name)
	})

	c.Merge(t, account, `{"imagePullSecrets":[{"name":"late"}]}`)
	Must(t, keelson.Stop())
	Must(t, c.Delete(t.Context(), dashboard))
	var withLabel, withoutLabel atomic.Int32
	watcher := NewAPIProxy(t, c, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/apis/route.openshift.io/v1/routes" {
				if r.URL.Query().Get("labelSelector") == "keelson.io/managed=true" {
					withLabel.Add(1)
				} else {
					withoutLabel.Add(1)
				}
			}
			next.ServeHTTP(w, r)
		})
	})
	keelson = rayDaemon(t, c, publishing, "--kubeconfig", watcher.Kubeconfig)

	step(t, "a restart restores a Route, and keeps the cookie and the head pod", func(t *testing.T) {
		dashboard = Read[routev1.Route](t, c, namespace, dashboard.Name)
		Must(t, Want("the cookie", readCookie(t), cookie))
		Must(t, Want("the head pod", Read[corev1.Pod](t, c, namespace, head.Name).UID, head.UID))
	})
	step(t, "only Routes with keelson's label are cached", func(t *testing.T) {
		Must(t, Want("whether Routes were listed by the label", withLabel.Load() > 0, true))
		Must(t, Want("the lists and watches of all Routes", withoutLabel.Load(), 0))
	})

	Must(t, keelson.Stop())
	inherited := c.Namespace(t)
	rayDaemon(t, c, "namespaces: ["+namespace+"]")

	step(t, "the Route is withdrawn when ingressDomain is unset", func(t *testing.T) {
		Eventually(t, Gone(t, c, dashboard))
	})
	t.Run("with OAuth off, a deleted cluster still loses its binding and keelson's finalizer", func(t *testing.T) {
		c.Merge(t, cluster, `{"metadata":{"finalizers":["ray.openshift.ai/oauth-finalizer","example.com/lingers"]}}`)
		Must(t, c.Delete(t.Context(), cluster))
		Eventually(t, func() error {
			finalizers := strings.Join(Read[rayv1.RayCluster](t, c, namespace, "demo").Finalizers, " ")
			return errors.Join(Gone(t, c, binding)(), Want("the finalizers", finalizers, "example.com/lingers"))
		})
	})
	t.Run("so does a cluster that the CodeFlare operator made", func(t *testing.T) {
		theirs, _ := raytest.CreateCluster(t, c, inherited)
		c.Merge(t, theirs, `{"metadata":{"finalizers":["ray.openshift.ai/oauth-finalizer"]}}`)
		theirBinding := &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "demo-" + inherited + "-auth"},
			RoleRef:    binding.RoleRef,
			Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: inherited, Name: "demo-oauth-proxy"}},
		}
		Must(t, c.Create(t.Context(), theirBinding))
		Must(t, c.Delete(t.Context(), theirs, client.PropagationPolicy(metav1.DeletePropagationBackground)))
		Eventually(t, Gone(t, c, theirs))
		Eventually(t, Gone(t, c, theirBinding))
	})
}
