package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestLifecycleJudgesHealth(t *testing.T) {
	runPoolCases(t, map[string]func(*lifecycletest.Pool){
		"the taint lands at its deadline, and is written once": func(p *lifecycletest.Pool) {
			p.Configure("", "name: agent, selector: app=agent, taintAfter: 5s").Grow(4).Start()
			victim := p.Place(0, "victim")
			p.BreakAgent(1)
			p.MendAgent(1)
			deadline := p.BreakAgent(0).Add(5 * time.Second)
			p.AwaitTaints(0, lifecycletest.ReclaimedTaint)
			late := time.Since(deadline)
			p.Logf("the taint was seen %s after its deadline", late.Round(time.Millisecond))
			versions := func() string { return p.Node(0).ResourceVersion + " " + p.CNR(0).ResourceVersion }
			before := versions()
			p.AwaitPassAfter(time.Now().Add(time.Second))
			Must(p.T, Want("whether it was early", late < 0, false))
			Must(p.T, Want("the versions", versions(), before))
			Must(p.T, p.HasTaints(1))
			Must(p.T, p.Spared(victim))
			Must(p.T, Want("taints placed", p.Metric("keelson_lifecycle_actions_total", "action", "taint"), 1))
		},
		"the timer runs on through deletions, replacements and a crash loop": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent+", recoverAfter: 1h").Grow(3).Start()
			since := p.BreakAgent(0)
			p.Remove(p.Agent(0))
			p.AwaitPassAfter(time.Now())
			replacement := p.Place(0, "replacement", lifecycletest.Labelled("agent"))
			for _, ready := range []bool{false, true, false} {
				p.SetReady(replacement, ready)
				p.AwaitPassAfter(time.Now())
			}
			p.AwaitTaints(0, lifecycletest.ReclaimedTaint)
			Must(p.T, Want("the start of the failure", p.Record(0).UnhealthySince, since))
		},
		"only a live pod of the agent counts": func(p *lifecycletest.Pool) {
			p.Configure("maxUnhealthy: 100%", lifecycletest.QuickAgent).Grow(4).Start()
			Must(p.T, p.Cluster.Delete(p.Context(), p.Agent(0)))
			p.SetStatus(p.Agent(1), `{"phase":"Succeeded"}`)
			p.SetReady(p.Place(2, "impostor", lifecycletest.Labelled("agent"), func(pod *corev1.Pod) { pod.Namespace = "default" }), true)
			p.SetReady(p.Place(3, "newer", lifecycletest.Labelled("agent")), true)
			p.SetReady(p.Agent(3), false)
			p.BreakAgent(2)
			for i := range 3 {
				p.AwaitTaints(i, lifecycletest.ReclaimedTaint)
			}
			Must(p.T, Want("the record of the node with one Ready pod", p.Record(3), lifecycletest.HealthRecord{}))
		},
		"a new node has grace, until its agent has been Ready": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent+", startupGrace: 1h").Grow(3).Start().AddNode(3)
			p.AwaitPassAfter(time.Now())
			p.BreakAgent(0)
			p.AwaitTaints(0, lifecycletest.ReclaimedTaint)
			Must(p.T, Want("the new node's record", p.Record(3), lifecycletest.HealthRecord{}))
		},
		"a node that the DaemonSet passes over is out of scope": func(p *lifecycletest.Pool) {
			names := map[string]string{"app": "agent", "from": "set"}
			set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: "agent"}, Spec: appsv1.DaemonSetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: names},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: names}, Spec: OnNode("elsewhere", shapes.Pod("", "1")).Spec},
			}}
			Must(p.T, p.Cluster.Create(p.Context(), set))
			p.Configure("", lifecycletest.QuickAgent).Grow(3).AddNode(3)
			p.Start().BreakAgent(0)
			p.AwaitTaints(0, lifecycletest.ReclaimedTaint)
			Must(p.T, p.HasTaints(3))
			Must(p.T, Want("the gauges", fmt.Sprint(p.Cluster.Scrape(p.T, p.Keelson).By("keelson_lifecycle_nodes", "health")), "map[healthy:2 unhealthy:1]"))
			p.Remove(p.Node(0))
			Eventually(p.T, func() error {
				return Want("nodes counted", p.Metric("keelson_lifecycle_nodes"), 2)
			})
		},
		"handler node acts on a Node condition, and evicts only what is selected": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent+`, handler: node, evictSelector: app=trainer, nodeConditions: [{type: GPUUnhealthy, status: "True"}]`).Grow(3).Start()
			other := p.Place(0, "other")
			trainer := p.Place(0, "trainer", lifecycletest.Labelled("trainer"))
			p.SetStatus(p.Node(0), `{"conditions":[{"type":"GPUUnhealthy","status":"True"}]}`)
			p.AwaitEvicted(trainer)
			p.AwaitPassAfter(time.Now())
			Must(p.T, p.HasTaints(0, lifecycle.TaintKey))
			Must(p.T, p.Spared(other))
			p.SetStatus(p.Node(0), `{"conditions":[]}`)
			p.AwaitTaints(0)
		},
	})
}
