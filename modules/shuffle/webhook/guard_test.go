package webhook

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/lookup"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// fillingCache is a cache that has not synced.
type fillingCache struct{ client.Reader }

func (fillingCache) Get(ctx context.Context, _ client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	<-ctx.Done()
	return ctx.Err()
}

// releasedServer returns the pod of a released server that reports the given number of partitions.
func releasedServer(t *testing.T, partitions string) *corev1.Pod {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"metrics":[{"name":"app_num_with_node","value":0},{"name":"total_app_num","value":0},`+
			`{"name":"partition_num_with_node","value":%s}]}`, partitions)
	}))
	t.Cleanup(api.Close)
	pod := shuffletest.Server(0, "a").Pod
	pod.Labels[server.ReleasedLabel] = server.ReleasedDrained
	pod.Status.PodIP, pod.Annotations[server.HTTPPortAnnotation], _ = net.SplitHostPort(api.Listener.Addr().String())
	return pod
}

func TestOnlyALiveReadLetsAServerGo(t *testing.T) {
	scheme := runtime.NewScheme()
	adders := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1alpha1.AddToScheme)
	if err := adders.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	rss := shuffletest.Service(t, "{}")
	busy := shuffletest.Server(0, "a").Pod
	busy.Status.PodIP = ""
	drained := releasedServer(t, "0")
	refilled := releasedServer(t, "3")
	unclear := releasedServer(t, `"NaN"`)
	misreported := releasedServer(t, "3")
	misreported.Labels[server.ReleasedLabel] = server.ReleasedStopped
	misreported.Status.ContainerStatuses[0].State = corev1.ContainerState{}

	holding := func(objects ...client.Object) client.Reader {
		return fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).Build()
	}
	for name, tc := range map[string]struct {
		cache, live client.Reader
		allowed     bool
	}{
		"a release that was taken back":       {cache: holding(rss, drained), live: holding(rss, busy)},
		"a server that the cache lacks":       {cache: holding(rss), live: holding(rss, busy)},
		"a service that the cache lacks":      {cache: holding(busy), live: holding(rss, busy)},
		"a release that has not been cached":  {cache: holding(rss, busy), live: holding(rss, drained)},
		"a release, while the cache fills":    {cache: fillingCache{}, live: holding(rss, drained), allowed: true},
		"a release that both know of":         {cache: holding(rss, drained), live: holding(rss, drained), allowed: true},
		"a release, and then a job":           {cache: holding(rss, refilled), live: holding(rss, refilled)},
		"a release, and then no clear answer": {cache: holding(rss, unclear), live: holding(rss, unclear)},
		"a stopped server that has data":      {cache: holding(rss, misreported), live: holding(rss, misreported)},
		"a server whose service has vanished": {cache: holding(busy), live: holding(busy), allowed: true},
	} {
		t.Run(name, func(t *testing.T) {
			live := clients.Live{Reader: tc.live}
			g := newGuard(guardDependencies{
				Live:     live,
				Uniffle:  uniffle.NewClient(),
				Operator: lookup.NewOperatorDetector(live, clock.RealClock{}),
				Metrics:  prometheus.NewRegistry(),
			})
			g.cache = tc.cache
			eviction := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
				Operation:   admissionv1.Create,
				SubResource: "eviction",
				Namespace:   busy.Namespace,
				Name:        busy.Name,
				DryRun:      new(true),
				Object:      runtime.RawExtension{Raw: []byte("{}")},
			}}
			shuffletest.Expect(t, "whether it is allowed", g.Handle(t.Context(), eviction).Allowed, tc.allowed)
		})
	}
}
