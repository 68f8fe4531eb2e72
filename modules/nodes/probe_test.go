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

func nodeAt(address string, port int) *WatchCache {
	node := nodeAtVersion(1)
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(port)
	return cacheOf(node)
}

func TestOnlyTheKubeletsOwnFailureCountsAgainstIt(t *testing.T) {
	for name, tc := range map[string]struct {
		status             int
		untrusted, stopped bool
		want               Health
	}{
		"healthy":         {status: 200, want: Healthy},
		"failing":         {status: 500, want: Unhealthy},
		"not listening":   {stopped: true, want: Unhealthy},
		"our permissions": {status: 403, want: Unknown},
		"a redirect":      {status: 302, want: Unknown},
		"our trust":       {status: 200, untrusted: true, want: Unknown},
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
