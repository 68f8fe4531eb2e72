package shuffle

import (
	"context"
	"errors"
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

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// filling is a cache that has not synced.
type filling struct{ client.Reader }

func (filling) Get(ctx context.Context, _ client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestOnlyALiveReadLetsAServerGo(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	rss, busy := demo(t, "{}"), serving(0, "a").Pod
	busy.Status.PodIP = ""
	busy.Namespace, busy.Labels[server.Label], busy.Annotations[server.NameAnnotation] = rss.Namespace, "true", rss.Name
	// answering is a released server that says that it has so many partitions.
	answering := func(partitions string) *corev1.Pod {
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"metrics":[{"name":"app_num_with_node","value":0},{"name":"total_app_num","value":0},`+
				`{"name":"partition_num_with_node","value":%s}]}`, partitions)
		}))
		t.Cleanup(api.Close)
		pod := busy.DeepCopy()
		pod.Labels[server.ReleasedLabel] = releasedDrained
		pod.Status.PodIP, pod.Annotations[server.HTTPPortAnnotation], _ = net.SplitHostPort(api.Listener.Addr().String())
		return pod
	}
	drained, refilled, unclear := answering("0"), answering("3"), answering(`"NaN"`)
	misreported := answering("3")
	misreported.Labels[server.ReleasedLabel] = releasedStopped
	misreported.Status.ContainerStatuses[0].State = corev1.ContainerState{}
	type objects []client.Object
	for name, tc := range map[string]struct {
		cached, live objects
		allowed      bool
	}{
		"a release that was taken back":       {objects{rss, drained}, objects{rss, busy}, false},
		"a server that the cache lacks":       {objects{rss}, objects{rss, busy}, false},
		"a service that the cache lacks":      {objects{busy}, objects{rss, busy}, false},
		"a release that has not been cached":  {objects{rss, busy}, objects{rss, drained}, false},
		"a release, while the cache fills":    {nil, objects{rss, drained}, true},
		"a release that both know of":         {objects{rss, drained}, objects{rss, drained}, true},
		"a release, and then a job":           {objects{rss, refilled}, objects{rss, refilled}, false},
		"a release, and then no clear answer": {objects{rss, unclear}, objects{rss, unclear}, false},
		"a stopped server that has data":      {objects{rss, misreported}, objects{rss, misreported}, false},
		"a server whose service has vanished": {objects{busy}, objects{busy}, true},
	} {
		holding := func(all objects) client.Reader {
			return fake.NewClientBuilder().WithScheme(scheme).WithObjects(all...).Build()
		}
		cache, live := holding(tc.cached), holding(tc.live)
		if tc.cached == nil {
			cache = filling{}
		}
		g := &guard{cache: cache, live: live, uniffle: uniffle.NewClient(), upstream: &upstream{live: live, clock: clock.RealClock{}}, metrics: newMetrics(prometheus.NewRegistry())}
		eviction := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
			Operation: admissionv1.Create, SubResource: "eviction", Namespace: busy.Namespace, Name: busy.Name,
			DryRun: new(true), Object: runtime.RawExtension{Raw: []byte("{}")},
		}}
		expect(t, "whether "+name+" is allowed", g.Handle(t.Context(), eviction).Allowed, tc.allowed)
	}
}
