package nodes

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func nodeAt(address string, port int) *Cache {
	node := versioned(1)
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(port)
	return filled(node)
}

func TestAnIDBecomesAURLOrAnError(t *testing.T) {
	for _, tc := range []struct{ address, id, want string }{
		{"192.0.2.1", "n", "https://192.0.2.1:10250"}, {"192.0.2.1", "http:n:10250", "https://192.0.2.1:10250"},
		{"192.0.2.1", "http:n:80", "http://192.0.2.1:80"}, {"2001:db8::1", "n", "https://[2001:db8::1]:10250"},
		{"192.0.2.1", "n:0", ""}, {"192.0.2.1", "n:65536", ""}, {"192.0.2.1", "n:web", ""}, {"192.0.2.1", "a:b:c:d", ""}, {"192.0.2.1", "absent", ""},
		{"127.0.0.1", "n", ""}, {"::ffff:127.0.0.1", "n", ""}, {"169.254.0.1", "n", ""}, {"0.0.0.0", "n", ""},
	} {
		location, _, err := ResourceLocation(t.Context(), nodeAt(tc.address, 0), Connection{}, tc.id)
		if (err != nil) != (tc.want == "") || err == nil && location.String() != tc.want {
			t.Errorf("%+v: got %v, %v", tc, location, err)
		}
	}
}

func TestOnlyTheKubeletsOwnFailureCountsAgainstIt(t *testing.T) {
	for name, tc := range map[string]struct {
		status             int
		untrusted, stopped bool
		want               Health
	}{
		"healthy":       {status: 200, want: Healthy},
		"failing":       {status: 500, want: Unhealthy},
		"not listening": {stopped: true, want: Unhealthy},
		"our rights":    {status: 403, want: Unknown},
		"a redirect":    {status: 302, want: Unknown},
		"our trust":     {status: 200, untrusted: true, want: Unknown},
	} {
		kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(tc.status) }))
		verify := kubelet.Client().Transport.(*http.Transport).TLSClientConfig
		if tc.untrusted {
			verify = &tls.Config{MinVersion: tls.VersionTLS12}
		}
		if tc.stopped {
			kubelet.Close()
		}
		prober := NewProber(nodeAt("127.0.0.1", kubelet.Listener.Addr().(*net.TCPAddr).Port), verify, time.Minute, true)
		if got, err := prober.Probe(t.Context(), "n", "token"); got != tc.want {
			t.Errorf("%s: health is %v (%v), want %v", name, got, err, tc.want)
		}
		kubelet.Close()
	}
}

func FuzzAnIDLeadsOnlyToItsNodesOwnAddress(f *testing.F) {
	for _, id := range []string{"n", "n:80", "https:n:10250", "http:n:"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		location, _, err := ResourceLocation(t.Context(), nodeAt("192.0.2.1", 0), Connection{}, id)
		if err == nil && (location.Hostname() != "192.0.2.1" || location.Port() == "" || location.Path != "" || location.Scheme != "" && location.Scheme != "http" && location.Scheme != "https") {
			t.Errorf("%q leads to %s", id, location)
		}
	})
}
