package lifecycle_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestLifecycleTrustsNoStaleView(t *testing.T) {
	runPoolCases(t, map[string]func(*lifecycletest.Pool){
		"a taint that is written just before ours survives": func(p *lifecycletest.Pool) {
			proxy := p.Configure("", lifecycletest.QuickAgent).Grow(3).StartBehindProxy()
			race := p.Meanwhile(proxy, http.MethodPatch, "customnoderesources/"+p.CNR(0).Name)
			p.SetReady(p.Agent(0), false)
			race(func() {
				p.Cluster.Merge(p.T, p.CNR(0), `{"spec":{"taints":[{"key":"theirs","effect":"NoSchedule","qosLevel":"system_cores"}]}}`)
			})
			p.AwaitTaints(0, "theirs/system_cores", lifecycletest.ReclaimedTaint)
		},
		"a replacement of the same name survives the eviction, which follows the taint": func(p *lifecycletest.Pool) {
			proxy := p.Configure("", lifecycletest.QuickAgent).Grow(3).StartBehindProxy()
			race := p.Meanwhile(proxy, http.MethodPost, "victim/eviction")
			pod := p.Place(0, "victim")
			p.SetReady(p.Agent(0), false)
			race(func() {
				Must(p.T, p.HasTaints(0, lifecycletest.ReclaimedTaint))
				p.Remove(pod)
				pod = p.Place(1, "victim")
			})
			p.AwaitPassAfter(time.Now())
			Must(p.T, p.Spared(pod))
			Must(p.T, Want("refusals", len(p.Cluster.Events(p.T, p.Namespace, "EvictionRefused")), 0))
		},
		"a recovery that the cache has missed stops the eviction": func(p *lifecycletest.Pool) {
			proxy := p.Configure("", lifecycletest.QuickAgent).Grow(3).StartBehindProxy()
			race := p.Meanwhile(proxy, http.MethodGet, "nodes/"+p.NodeName(0))
			victim := p.Place(0, "victim")
			p.SetReady(p.Agent(0), false)
			race(func() {
				proxy.Deafen("pods")
				p.SetReady(p.Agent(0), true)
			})
			p.AwaitPassAfter(time.Now().Add(time.Second))
			Must(p.T, p.Spared(victim))
			Must(p.T, p.HasTaints(0, lifecycletest.ReclaimedTaint))
		},
		"a node made again under its name starts afresh": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent+", startupGrace: 1h").Grow(3).Start().AwaitPassAfter(time.Now())
			p.BreakAgent(0)
			p.AwaitTaints(0, lifecycletest.ReclaimedTaint)
			namespace := Read[corev1.Namespace](p.T, p.Cluster, "", p.Namespace)
			keeper := metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}
			cnr := p.CNR(0)
			cnr.OwnerReferences = append(cnr.OwnerReferences, keeper)
			Must(p.T, p.Cluster.Update(p.Context(), cnr))
			Must(p.T, p.Keelson.Stop())
			p.Remove(p.Node(0))
			node := p.AddNode(0)
			p.Start().AwaitTaints(0)
			Eventually(p.T, func() error {
				var owners []string
				for _, ref := range p.CNR(0).OwnerReferences {
					owners = append(owners, string(ref.UID))
				}
				return Want("the owners", fmt.Sprint(owners), fmt.Sprintf("[%s %s]", keeper.UID, node.UID))
			})
			Must(p.T, Want("the record", p.Record(0), lifecycletest.HealthRecord{}))
		},
		"a deletion that only a new list shows is repaired, unless the node is going": func(p *lifecycletest.Pool) {
			proxy := p.Configure("").Grow(2).StartBehindProxy()
			lost := p.CNR(1)
			unwanted := p.CNR(0)
			p.Cluster.Merge(p.T, p.Node(0), `{"metadata":{"finalizers":["example.com/hold"]}}`)
			p.Remove(p.Node(0))
			p.AwaitPassAfter(time.Now())
			proxy.Expire("customnoderesources")
			p.Remove(unwanted)
			p.Remove(lost)
			Must(p.T, Want("whether it is the old one", p.CNR(1).UID == lost.UID, false))
			p.AddNode(2)
			p.CNR(2)
			Must(p.T, Refused(p.Cluster.Get(p.Context(), client.ObjectKeyFromObject(unwanted), unwanted), "not found"))
			p.Cluster.Merge(p.T, p.Node(0), `{"metadata":{"finalizers":null}}`)
		},
		"orphans are deleted, but not one whose Node a live read finds, nor its replacement": func(p *lifecycletest.Pool) {
			proxy := p.Configure("").StartBehindProxy()
			report := func(i int) *katalyst.CustomNodeResource {
				cnr := &katalyst.CustomNodeResource{ObjectMeta: metav1.ObjectMeta{Name: p.NodeName(i)}}
				Must(p.T, p.Cluster.Create(p.Context(), cnr))
				return cnr
			}
			proxy.Deafen("nodes")
			p.AddNode(0)
			race := p.Meanwhile(proxy, http.MethodDelete, "customnoderesources/"+p.NodeName(1))
			unseen := report(0)
			replaced := report(1)
			race(func() {
				p.Remove(replaced)
				p.AddNode(1)
				replaced = report(1)
			})
			Eventually(p.T, Gone(p.T, p.Cluster, report(2)))
			Must(p.T, Want("the UID of the unseen node's", p.CNR(0).UID, unseen.UID))
			Must(p.T, Want("the replacement's UID", p.CNR(1).UID, replaced.UID))
		},
	})
}
