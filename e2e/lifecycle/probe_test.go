package lifecycle_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// failingKubelet is a server on loopback that answers every probe with status 500.
type failingKubelet struct {
	// settings makes keelson trust it.
	settings  string
	port      int
	lastToken atomic.Pointer[string]
}

func newFailingKubelet(t *testing.T) *failingKubelet {
	kubelet := &failingKubelet{}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kubelet.lastToken.Store(new(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
		w.WriteHeader(http.StatusInternalServerError)
	}))
	t.Cleanup(server.Close)
	ca := filepath.Join(t.TempDir(), "ca.crt")
	Must(t, os.WriteFile(ca, CertificateOf(server), 0o600))
	kubelet.settings = fmt.Sprintf("kubeletProbe: {period: 1s, timeout: 10s, allowLoopback: true, caFile: %q}", ca)
	kubelet.port = server.Listener.Addr().(*net.TCPAddr).Port
	return kubelet
}

// serve makes it the kubelet of node i. The other nodes have no address, so they are not dialled.
func (k *failingKubelet) serve(p *lifecycletest.Pool, i int) {
	p.SetStatus(p.Node(i), fmt.Sprintf(`{
		"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
		"daemonEndpoints": {"kubeletEndpoint": {"Port": %d}}
	}`, k.port))
}

func TestLifecycleProbesKubelets(t *testing.T) {
	const probingAgent = lifecycletest.QuickAgent + ", probeKubelet: true"
	runPoolCases(t, map[string]func(*lifecycletest.Pool){
		"a failed probe taints but never evicts, and carries a token of its own": func(p *lifecycletest.Pool) {
			kubelet := newFailingKubelet(p.T)
			p.Configure(kubelet.settings, probingAgent).Grow(3)
			kubelet.serve(p, 0)
			victim := p.Place(0, "victim")
			p.Start().AwaitTaints(0, lifecycletest.ReclaimedTaint)
			p.AwaitPassAfter(time.Now().Add(time.Second))
			p.Cluster.AwaitEvent(p.T, "default", "ProbeMisconfigured", p.NodeName(1))
			Must(p.T, p.Spared(victim))
			Must(p.T, p.HasTaints(1))

			Eventually(p.T, func() error { return Want("whether the kubelet was asked", kubelet.lastToken.Load() != nil, true) })
			review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: *kubelet.lastToken.Load()}}
			Must(p.T, p.Cluster.Create(p.Context(), review))
			Must(p.T, Want("the token's user", review.Status.User.Username,
				"system:serviceaccount:keelson-system:keelson-kubelet-probe"))
		},
		"while the probe fails, a restart of the agent does not count from an earlier one": func(p *lifecycletest.Pool) {
			kubelet := newFailingKubelet(p.T)
			p.Configure(kubelet.settings, "name: agent, selector: app=agent, taintAfter: 500ms, evictAfter: 1h, probeKubelet: true")
			kubelet.serve(p.Grow(3), 0)
			p.Start().AwaitTaints(0, lifecycletest.ReclaimedTaint)
			goDown := func() time.Time {
				p.SetReady(p.Agent(0), false)
				Eventually(p.T, func() error { return Want("whether the agent counts as up", p.Record(0).DownSince.IsZero(), false) })
				return p.Record(0).DownSince
			}
			first := goDown()
			p.SetReady(p.Agent(0), true)
			Eventually(p.T, func() error { return Want("the start of the eviction timer", p.Record(0).DownSince, time.Time{}) })
			Must(p.T, p.HasTaints(0, lifecycletest.ReclaimedTaint))
			Must(p.T, Want("whether the second restart has its own timer", goDown().After(first), true))
		},
		"a probe that fails everywhere is reported as that, with the pod": func(p *lifecycletest.Pool) {
			kubelet := newFailingKubelet(p.T)
			p.Configure(kubelet.settings, probingAgent).Grow(2)
			kubelet.serve(p, 0)
			kubelet.serve(p, 1)
			p.Start().AwaitPassAfter(p.AwaitUnhealthy(0))

			cause := "pod " + p.Namespace + "/agent-0 is Ready, but the kubelet probe fails"
			table := listNodes(p)
			Must(p.T, Contains(table, "halted", cause))
			Must(p.T, Want("whether the selector is blamed", strings.Contains(table, "selector"), false))
			p.Cluster.AwaitEvent(p.T, "default", "Halted", cause+": HTTP status 500")
			awaitActions(p, loggedAction{
				Action: "Halt", Kind: "Node", Object: p.NodeName(0),
				Reason: "it works on none of its 2 nodes; on " + p.NodeName(0) + ", " + cause + ": HTTP status 500",
			})
		},
	})
}
