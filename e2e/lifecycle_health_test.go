package e2e

import (
	"errors"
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

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shapes"
	"github.com/keelson-io/keelson/modules/lifecycle"
)

func TestLifecycleJudgesHealth(t *testing.T) {
	runPoolCases(t, map[string]func(*pool){
		"the taint lands at its deadline, and is written once": func(p *pool) {
			p.configure("", "name: agent, selector: app=agent, taintAfter: 5s").grow(4).start()
			victim := p.place(0, "victim")
			p.breakAgent(1)
			p.mendAgent(1)
			deadline := p.breakAgent(0).Add(5 * time.Second)
			p.awaitTaints(0, reclaimedTaint)
			late := time.Since(deadline)
			p.Logf("the taint was seen %s after its deadline", late.Round(time.Millisecond))
			versions := func() string { return p.node(0).ResourceVersion + " " + p.cnr(0).ResourceVersion }
			before := versions()
			p.awaitPassAfter(time.Now().Add(time.Second))
			Must(p.T, errors.Join(Want("whether it was early", late < 0, false), Want("the versions", versions(), before), p.hasTaints(1), p.spared(victim),
				Want("taints placed", p.c.Scrape(p.T, p.keelson).Sum("keelson_lifecycle_actions_total", "action", "taint"), 1)))
		},
		"the clock runs on through deletions, replacements and a crash loop": func(p *pool) {
			p.configure("", quickAgent+", recoverAfter: 1h").grow(3).start()
			since := p.breakAgent(0)
			p.remove(p.agent(0))
			p.awaitPassAfter(time.Now())
			replacement := p.place(0, "replacement", labelled("agent"))
			for _, ready := range []bool{false, true, false} {
				p.setReady(replacement, ready)
				p.awaitPassAfter(time.Now())
			}
			p.awaitTaints(0, reclaimedTaint)
			Must(p.T, Want("the start of the failure", p.record(0).UnhealthySince, since))
		},
		"only a live pod of the agent counts": func(p *pool) {
			p.configure("maxUnhealthy: 100%", quickAgent).grow(4).start()
			Must(p.T, p.c.Delete(p.Context(), p.agent(0)))
			p.setStatus(p.agent(1), `{"phase":"Succeeded"}`)
			p.setReady(p.place(2, "impostor", labelled("agent"), func(pod *corev1.Pod) { pod.Namespace = "default" }), true)
			p.setReady(p.place(3, "newer", labelled("agent")), true)
			p.setReady(p.agent(3), false)
			p.breakAgent(2)
			for i := range 3 {
				p.awaitTaints(i, reclaimedTaint)
			}
			Must(p.T, Want("the record of the node with one Ready pod", p.record(3), healthRecord{}))
		},
		"a new node has grace, until its agent has been Ready": func(p *pool) {
			p.configure("", quickAgent+", startupGrace: 1h").grow(3).start().addNode(3)
			p.awaitPassAfter(time.Now())
			p.breakAgent(0)
			p.awaitTaints(0, reclaimedTaint)
			Must(p.T, Want("the new node's record", p.record(3), healthRecord{}))
		},
		"a node that the DaemonSet passes over is out of scope": func(p *pool) {
			names := map[string]string{"app": "agent", "from": "set"}
			set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: "agent"}, Spec: appsv1.DaemonSetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: names},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: names}, Spec: on("elsewhere", shapes.Pod("", "1")).Spec},
			}}
			Must(p.T, p.c.Create(p.Context(), set))
			p.configure("", quickAgent).grow(3).addNode(3)
			p.start().breakAgent(0)
			p.awaitTaints(0, reclaimedTaint)
			Must(p.T, errors.Join(p.hasTaints(3), Want("the gauges", fmt.Sprint(p.c.Scrape(p.T, p.keelson).By("keelson_lifecycle_nodes", "health")), "map[healthy:2 unhealthy:1]")))
			p.remove(p.node(0))
			Eventually(p.T, func() error {
				return Want("nodes counted", p.c.Scrape(p.T, p.keelson).Sum("keelson_lifecycle_nodes"), 2)
			})
		},
		"handler node acts on a Node condition, and evicts only what is selected": func(p *pool) {
			p.configure("", quickAgent+`, handler: node, evictSelector: app=trainer, nodeConditions: [{type: GPUUnhealthy, status: "True"}]`).grow(3).start()
			other, trainer := p.place(0, "other"), p.place(0, "trainer", labelled("trainer"))
			p.setStatus(p.node(0), `{"conditions":[{"type":"GPUUnhealthy","status":"True"}]}`)
			p.awaitEvicted(trainer)
			p.awaitPassAfter(time.Now())
			Must(p.T, errors.Join(p.hasTaints(0, lifecycle.TaintKey), p.spared(other)))
			p.setStatus(p.node(0), `{"conditions":[]}`)
			p.awaitTaints(0)
		},
		"a failed probe taints but never evicts, and carries a token of its own": func(p *pool) {
			var token atomic.Value
			kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				token.Store(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
				w.WriteHeader(http.StatusInternalServerError)
			}))
			defer kubelet.Close()
			ca := filepath.Join(p.TempDir(), "ca.crt")
			Must(p.T, os.WriteFile(ca, certificateOf(kubelet), 0o600))
			p.configure("kubeletProbe: {period: 1s, timeout: 1s, allowLoopback: true, caFile: "+ca+"}", quickAgent+", probeKubelet: true").grow(3)
			p.setStatus(p.node(0), fmt.Sprintf(`{"addresses":[{"type":"InternalIP","address":"127.0.0.1"}],"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}}}`,
				kubelet.Listener.Addr().(*net.TCPAddr).Port))
			victim := p.place(0, "victim")
			p.start().awaitTaints(0, reclaimedTaint)
			p.awaitPassAfter(time.Now().Add(time.Second))
			p.c.AwaitEvent(p.T, "default", "ProbeMisconfigured", p.name(1))
			Eventually(p.T, func() error { return Want("whether the kubelet was asked", token.Load() != nil, true) })
			review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token.Load().(string)}}
			Must(p.T, errors.Join(p.c.Create(p.Context(), review), p.spared(victim), p.hasTaints(1)))
			Must(p.T, Want("the token's user", review.Status.User.Username, "system:serviceaccount:keelson-system:keelson-kubelet-probe"))
		},
	})
}
