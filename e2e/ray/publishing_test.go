package ray_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestRayIsPublishedOnlyBehindAuthentication(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	keelson := rayDaemon(t, c, "ingressDomain: example.com, ingress: {useDefaultCertificate: true}")
	var status atomic.Int32
	status.Store(http.StatusOK)
	dashboard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(status.Load()))
	}))
	defer dashboard.Close()
	dashboardPort := strconv.Itoa(dashboard.Listener.Addr().(*net.TCPAddr).Port)
	ingressesAre := func(want ...string) func() error {
		return func() error {
			var list networkingv1.IngressList
			if err := c.List(t.Context(), &list); err != nil {
				return err
			}
			var names []string
			for _, ingress := range list.Items {
				names = append(names, ingress.Name)
			}
			return Want("the Ingresses", strings.Join(names, " "), strings.Join(want, " "))
		}
	}

	namespace := c.Namespace(t)
	obstacle := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: raytest.DemoHeadPolicy}}
	Must(t, c.Create(t.Context(), obstacle))
	cluster, _ := raytest.CreateCluster(t, c, namespace)

	step(t, "nothing is published while a policy cannot be written", func(t *testing.T) {
		c.AwaitEvent(t, namespace, "NameTaken", raytest.DemoHeadPolicy)
		Must(t, ingressesAre()())
		Must(t, c.Delete(t.Context(), obstacle))
	})
	step(t, "a dashboard that answers anonymous requests is not published", func(t *testing.T) {
		c.Merge(t, cluster, `{"spec":{"headGroupSpec":{"rayStartParams":{"dashboard-port":%q}}}}`, dashboardPort)
		setHeadPod(t, c, cluster, "first")
		c.AwaitEvent(t, namespace, "DashboardNotPublished", "status 200")
		Eventually(t, ingressesAre("rayclient-demo"))
	})
	step(t, "it is published once it refuses them", func(t *testing.T) {
		status.Store(http.StatusUnauthorized)
		Eventually(t, ingressesAre("ray-dashboard-demo", "rayclient-demo"))
	})
	step(t, "a deleted Ingress is restored", func(t *testing.T) {
		Must(t, c.Delete(t.Context(), Read[networkingv1.Ingress](t, c, namespace, "rayclient-demo")))
		Eventually(t, ingressesAre("ray-dashboard-demo", "rayclient-demo"))
	})
	step(t, "the dashboard is withdrawn if a new head pod answers anonymous requests", func(t *testing.T) {
		status.Store(http.StatusOK)
		setHeadPod(t, c, cluster, "downgraded")
		Eventually(t, ingressesAre("rayclient-demo"))
	})
	step(t, "KubeRay's own Ingress reaches the dashboard only after the same check", func(t *testing.T) {
		routerAdmitted := func(want bool) func() error {
			return func() error {
				rules := Read[networkingv1.NetworkPolicy](t, c, namespace, raytest.DemoHeadPolicy).Spec.Ingress
				admitted := slices.ContainsFunc(rules, func(rule networkingv1.NetworkPolicyIngressRule) bool {
					return Contains(rule.String(), "ingress-nginx", dashboardPort) == nil
				})
				return Want("whether the router reaches the dashboard", admitted, want)
			}
		}
		c.Merge(t, cluster, `{"spec":{"headGroupSpec":{"enableIngress":true}}}`)
		Eventually(t, routerAdmitted(false))
		status.Store(http.StatusUnauthorized)
		setHeadPod(t, c, cluster, "upgraded")
		Eventually(t, routerAdmitted(true))
	})

	Must(t, keelson.Stop())
	warnOnly := c.Namespace(t)
	rayDaemon(t, c, "warnNamespaces: ["+warnOnly+"]")

	t.Run("everything is withdrawn when ingressDomain is unset", func(t *testing.T) {
		Eventually(t, ingressesAre())
	})
	t.Run("in warnNamespaces, a cluster is left as it is and its author is told", func(t *testing.T) {
		untouched, warnings := raytest.CreateCluster(t, c, warnOnly)
		Must(t, Contains(warnings, "not protected", `auth "token"`))
		Must(t, Want("its auth", untouched.Spec.AuthOptions, nil))
	})
}
