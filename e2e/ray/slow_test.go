package ray_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// slowClusters is three times the number of the controller's workers.
const slowClusters = 12

// gate holds requests until it is opened, or until their clients give up.
type gate struct {
	waiting atomic.Int32
	opened  chan struct{}
	open    func()
}

func newGate() *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

func (g *gate) wait(r *http.Request) {
	g.waiting.Add(1)
	defer g.waiting.Add(-1)
	select {
	case <-g.opened:
	case <-r.Context().Done():
	}
}

func createNumbered(t *testing.T, c *Cluster, template *unstructured.Unstructured) []*unstructured.Unstructured {
	var clusters []*unstructured.Unstructured
	for i := range slowClusters {
		cluster := template.DeepCopy()
		cluster.SetName(fmt.Sprint("slow-", i))
		Eventually(t, func() error { return c.Create(t.Context(), cluster) })
		clusters = append(clusters, cluster)
	}
	return clusters
}

func TestOneTenantsSlownessReachesNoOther(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	slowNamespace := c.Namespace(t)
	apiCalls := newGate()
	defer apiCalls.open()
	proxy := NewAPIProxy(t, c, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/namespaces/"+slowNamespace+"/networkpolicies") {
				apiCalls.wait(r)
			}
			next.ServeHTTP(w, r)
		})
	})
	rayDaemon(t, c, "ingressDomain: example.com, ingress: {useDefaultCertificate: true}", "--kubeconfig", proxy.Kubeconfig)

	t.Run("a new cluster is protected while the API calls for many others hang", func(t *testing.T) {
		createNumbered(t, c, Example(t, "ray.yaml", slowNamespace)[0])
		allHang := func() error { return Want("the calls that hang", apiCalls.waiting.Load(), slowClusters) }
		Eventually(t, allHang)
		expectNewClusterIsProtected(t, c)
		Must(t, allHang())
	})

	t.Run("the slow clusters are protected once their calls return", func(t *testing.T) {
		apiCalls.open()
		Eventually(t, func() error {
			var secrets corev1.SecretList
			Must(t, c.List(t.Context(), &secrets, client.InNamespace(slowNamespace)))
			return Want("their CAs", len(secrets.Items), slowClusters)
		})
	})

	t.Run("dashboards that hang occupy no worker", func(t *testing.T) {
		dashboards := newGate()
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { dashboards.wait(r) }))
		defer server.Close()
		defer dashboards.open()
		template := Example(t, "ray.yaml", c.Namespace(t))[0]
		port := strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
		Must(t, unstructured.SetNestedField(template.Object, port, "spec", "headGroupSpec", "rayStartParams", "dashboard-port"))
		clusters := createNumbered(t, c, template)

		// keelson gives up on each request after a while, so every round makes it ask all dashboards again.
		round := 0
		Eventually(t, func() error {
			round++
			for _, cluster := range clusters {
				setHeadPod(t, c, cluster, fmt.Sprint("head-", round))
			}
			return Want("whether more requests hang than there are workers", dashboards.waiting.Load() > slowClusters/2, true)
		})
		expectNewClusterIsProtected(t, c)
	})
}
