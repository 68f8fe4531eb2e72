package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func (p *pool) startBehindProxy() *apiProxy {
	proxy := newAPIProxy(p.T, p.c)
	p.start("--kubeconfig", proxy.kubeconfig).awaitPassAfter(time.Now())
	return proxy
}

// meanwhile holds keelson's next such request until the returned function has run its argument.
func (p *pool) meanwhile(proxy *apiProxy, method, suffix string) func(func()) {
	arrived, release := make(chan struct{}, 1), make(chan struct{})
	proxy.before(method, suffix, func() {
		arrived <- struct{}{}
		select {
		case <-release:
		case <-p.Context().Done():
		}
	})
	return func(change func()) {
		defer close(release)
		Eventually(p.T, func() error { return Want("requests to "+suffix, len(arrived), 1) })
		change()
	}
}

func TestLifecycleTrustsNoStaleView(t *testing.T) {
	runPoolCases(t, map[string]func(*pool){
		"a taint that is written just before ours survives": func(p *pool) {
			proxy := p.configure("", quickAgent).grow(3).startBehindProxy()
			race := p.meanwhile(proxy, http.MethodPatch, "customnoderesources/"+p.cnr(0).Name)
			p.setReady(p.agent(0), false)
			race(func() {
				p.c.Merge(p.T, p.cnr(0), `{"spec":{"taints":[{"key":"theirs","effect":"NoSchedule","qosLevel":"system_cores"}]}}`)
			})
			p.awaitTaints(0, "theirs/system_cores", reclaimedTaint)
		},
		"a replacement of the same name survives the eviction, which follows the taint": func(p *pool) {
			proxy := p.configure("", quickAgent).grow(3).startBehindProxy()
			race, pod := p.meanwhile(proxy, http.MethodPost, "victim/eviction"), p.place(0, "victim")
			p.setReady(p.agent(0), false)
			race(func() {
				Must(p.T, p.hasTaints(0, reclaimedTaint))
				p.remove(pod)
				pod = p.place(1, "victim")
			})
			p.awaitPassAfter(time.Now())
			Must(p.T, errors.Join(p.spared(pod), Want("refusals", len(p.c.Events(p.T, p.namespace, "EvictionRefused")), 0)))
		},
		"a recovery that the cache has missed stops the eviction": func(p *pool) {
			proxy := p.configure("", quickAgent).grow(3).startBehindProxy()
			race, victim := p.meanwhile(proxy, http.MethodGet, "nodes/"+p.name(0)), p.place(0, "victim")
			p.setReady(p.agent(0), false)
			race(func() {
				proxy.deafen("pods")
				p.setReady(p.agent(0), true)
			})
			p.awaitPassAfter(time.Now().Add(time.Second))
			Must(p.T, errors.Join(p.spared(victim), p.hasTaints(0, reclaimedTaint)))
		},
		"a node made again under its name starts afresh": func(p *pool) {
			p.configure("", quickAgent+", startupGrace: 1h").grow(3).start().awaitPassAfter(time.Now())
			p.breakAgent(0)
			p.awaitTaints(0, reclaimedTaint)
			keeper := metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: p.namespace, UID: Read[corev1.Namespace](p.T, p.c, "", p.namespace).UID}
			cnr := p.cnr(0)
			cnr.OwnerReferences = append(cnr.OwnerReferences, keeper)
			Must(p.T, errors.Join(p.c.Update(p.Context(), cnr), p.keelson.Stop()))
			p.remove(p.node(0))
			node := p.addNode(0)
			p.start().awaitTaints(0)
			Eventually(p.T, func() error {
				var owners []string
				for _, ref := range p.cnr(0).OwnerReferences {
					owners = append(owners, string(ref.UID))
				}
				return Want("the owners", fmt.Sprint(owners), fmt.Sprintf("[%s %s]", keeper.UID, node.UID))
			})
			Must(p.T, Want("the record", p.record(0), healthRecord{}))
		},
		"a deletion that only a new list shows is repaired, unless the node is going": func(p *pool) {
			proxy := p.configure("").grow(2).startBehindProxy()
			lost, unwanted := p.cnr(1), p.cnr(0)
			p.c.Merge(p.T, p.node(0), `{"metadata":{"finalizers":["example.com/hold"]}}`)
			p.remove(p.node(0))
			p.awaitPassAfter(time.Now())
			proxy.expire("customnoderesources")
			p.remove(unwanted)
			p.remove(lost)
			Must(p.T, Want("whether it is the old one", p.cnr(1).UID == lost.UID, false))
			p.addNode(2)
			p.cnr(2)
			Must(p.T, refused(p.c.Get(p.Context(), client.ObjectKeyFromObject(unwanted), unwanted), "not found"))
			p.c.Merge(p.T, p.node(0), `{"metadata":{"finalizers":null}}`)
		},
		"the sweep takes orphans, but not what a live read or a new UID vouches for": func(p *pool) {
			proxy := p.configure("").startBehindProxy()
			report := func(i int) *katalyst.CustomNodeResource {
				cnr := &katalyst.CustomNodeResource{ObjectMeta: metav1.ObjectMeta{Name: p.name(i)}}
				Must(p.T, p.c.Create(p.Context(), cnr))
				return cnr
			}
			proxy.deafen("nodes")
			p.addNode(0)
			race := p.meanwhile(proxy, http.MethodDelete, "customnoderesources/"+p.name(1))
			unseen, replaced := report(0), report(1)
			race(func() {
				p.remove(replaced)
				p.addNode(1)
				replaced = report(1)
			})
			Eventually(p.T, gone(p.T, p.c, report(2)))
			Must(p.T, errors.Join(Want("the UID of the unseen node's", p.cnr(0).UID, unseen.UID), Want("the replacement's UID", p.cnr(1).UID, replaced.UID)))
		},
	})
}
