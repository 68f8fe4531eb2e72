package shuffle_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/manifest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// hangingPort is an HTTP port that accepts every request and answers none.
type hangingPort struct {
	host, port string

	mu   sync.Mutex
	open sets.Set[*http.Request]
}

func startHangingPort(t *testing.T) *hangingPort {
	h := &hangingPort{open: sets.New[*http.Request]()}
	listener := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		h.opened(r)
		defer h.closed(r)
		select {
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(listener.Close)
	var err error
	h.host, h.port, err = net.SplitHostPort(listener.Listener.Addr().String())
	Must(t, err)
	return h
}

func (h *hangingPort) opened(r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open.Insert(r)
}

func (h *hangingPort) closed(r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open.Delete(r)
}

func (h *hangingPort) openRequests() sets.Set[*http.Request] {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.open.Clone()
}

// awaitOpenAtOnce counts only the requests that are open in two samples in a row. A request that the client has
// given up looks open for a moment longer, and would otherwise be counted together with its successor.
func (h *hangingPort) awaitOpenAtOnce(t *testing.T, want int) {
	t.Helper()
	var previous sets.Set[*http.Request]
	most := 0
	err := wait.PollUntilContextTimeout(t.Context(), 500*time.Millisecond, 90*time.Second, true, func(context.Context) (bool, error) {
		current := h.openRequests()
		most = max(most, current.Intersection(previous).Len())
		previous = current
		return most >= want, nil
	})
	if err != nil {
		t.Fatalf("at most %d polls were open at once, want %d", most, want)
	}
}

// addService creates a service with a coordinator and a draining server that both hang. The service has no ConfigMap
// and the pods have no node, so that many such services cost the sandbox little.
func (h *hangingPort) addService(s *shuffletest.Service, name string) {
	rss := s.Manifests[1].DeepCopy()
	rss.SetName(name)
	Eventually(s.T, func() error { return manifest.Apply(s.Context(), s.Cluster, rss) })

	set := server.NamePrefix + name
	serverPod := unscheduledPod(s, set, corev1.Container{Name: server.Container})
	serverPod.Labels = map[string]string{"app": set, server.Label: "true"}
	serverPod.Annotations = map[string]string{
		server.HTTPPortAnnotation:  h.port,
		server.RequestedAnnotation: time.Now().Format(time.RFC3339),
	}
	h.run(s, serverPod)

	env := []corev1.EnvVar{{Name: coordinator.HTTPPortEnv, Value: h.port}}
	h.run(s, unscheduledPod(s, coordinator.NamePrefix+name, corev1.Container{Name: coordinator.Container, Env: env}))
}

func unscheduledPod(s *shuffletest.Service, account string, container corev1.Container) *corev1.Pod {
	container.Image = shuffletest.FirstImage
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: account + "-0"},
		Spec:       corev1.PodSpec{ServiceAccountName: account, SchedulerName: "none", Containers: []corev1.Container{container}},
	}
}

// run creates the pod and its ServiceAccount, and reports the pod as running at the hanging address.
func (h *hangingPort) run(s *shuffletest.Service, pod *corev1.Pod) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: pod.Spec.ServiceAccountName}}
	Must(s.T, s.Cluster.Create(s.Context(), account))
	Eventually(s.T, func() error { return s.Cluster.Create(s.Context(), pod) })
	running := fmt.Appendf(nil, `{"status":{"phase":"Running","podIP":%q}}`, h.host)
	Must(s.T, s.Cluster.Status().Patch(s.Context(), pod, client.RawPatch(types.MergePatchType, running)))
}

func TestServicesWithHangingPodsHoldUpNoOther(t *testing.T) {
	const (
		services = 95
		// A service pauses briefly between two polls, so not all of them hang at the same moment.
		atOnce = 65
	)
	c := bin.Start(t)
	hanging := startHangingPort(t)
	slow := shuffletest.NewService(t, c)
	for i := range services {
		hanging.addService(slow, fmt.Sprint("slow-", i))
	}

	// If polls shared a pool of workers, no more of them than there are workers could be open at once.
	hanging.awaitOpenAtOnce(t, atOnce)
	healthy := shuffletest.NewService(t, c).Apply().Settle()
	healthy.Recycle(0)
	Must(t, Want("lost data", len(healthy.LostData()), 0))
}

func TestAHangingReadForOneServiceHoldsUpNoOther(t *testing.T) {
	c := bin.Start(t, "--replicas", "0")
	proxy := NewAPIProxy(t, c)
	keelson := c.Daemon(t, "--modules", "shuffle", "--kubeconfig", proxy.Kubeconfig)
	stuck := shuffletest.NewService(t, c).Apply().Settle()

	// Every pass and every refusal needs to know whether Uniffle's own operator is there.
	var hangs atomic.Bool
	proxy.Before(http.MethodGet, "validatingwebhookconfigurations/rss-webhook", func() {
		hangs.Store(true)
		<-t.Context().Done()
	})
	Eventually(t, func() error {
		c.Annotate(t, stuck.RSS(), "nudge", time.Now().String())
		return Want("whether a pass hangs", hangs.Load(), true)
	})

	t.Run("admission answers", func(t *testing.T) {
		s := stuck.In(t)
		pod := s.Server(0)
		s.AwaitRetryLater(func() error { return s.Remove(pod) }, "may hold data")
	})
	t.Run("another service starts and drains", func(t *testing.T) {
		shuffletest.NewService(t, c).Apply().Settle().Recycle(0)
	})
	t.Run("keelson stops cleanly", func(t *testing.T) { Must(t, keelson.Stop()) })
}
