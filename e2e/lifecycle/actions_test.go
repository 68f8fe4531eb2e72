package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/lifecycle"
)

func TestLifecycleTaintsAndEvicts(t *testing.T) {
	runPoolCases(t, map[string]func(*lifecycletest.Pool){
		"an operator's identical taint survives, and ours returns when overwritten": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent).Grow(4).Start()
			p.Cluster.Merge(p.T, p.CNR(0), `{"spec":{"taints":[
				{"key":"node.kubernetes.io/unschedulable","effect":"NoSchedule","qosLevel":"reclaimed_cores"}
			]}}`)
			p.BreakAgent(0)
			p.BreakAgent(1)
			p.AwaitTaints(1, lifecycletest.ReclaimedTaint)
			p.Cluster.Merge(p.T, p.CNR(1), `{"spec":{"taints":[{"key":"theirs","effect":"NoSchedule","qosLevel":"system_cores"}]}}`)
			p.AwaitTaints(1, "theirs/system_cores", lifecycletest.ReclaimedTaint)
			p.MendAgent(0)
			p.MendAgent(1)
			p.AwaitTaints(1, "theirs/system_cores")
			Must(p.T, p.HasTaints(0, lifecycletest.ReclaimedTaint))
		},
		"a taint stays until every agent that asks for it recovers": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent,
				"name: b, selector: app=b, taintAfter: 500ms",
				"name: c, selector: app=b, taintAfter: 500ms, handler: node",
			).Grow(2)
			second := p.Place(0, "b-0", lifecycletest.Labelled("b"))
			p.SetReady(p.Place(1, "b-1", lifecycletest.Labelled("b")), true)
			p.Start().AwaitPassAfter(p.BreakAgent(0).Add(time.Second))
			p.MendAgent(0)
			p.AwaitPassAfter(time.Now())
			Must(p.T, p.HasTaints(0, lifecycletest.ReclaimedTaint, lifecycle.TaintKey))
			p.SetReady(second, true)
			p.AwaitTaints(0)
		},
		"a node that leaves the scope, or whose agent is dropped, loses the taint": func(p *lifecycletest.Pool) {
			p.Configure("maxUnhealthy: 3", lifecycletest.QuickAgent).Grow(4).Start()
			for i := range 3 {
				p.BreakAgent(i)
				p.AwaitTaints(i, lifecycletest.ReclaimedTaint)
			}
			p.Cluster.Merge(p.T, p.Node(0), `{"metadata":{"labels":{"pool":null}}}`)
			p.Cluster.Merge(p.T, p.Node(1), `{"metadata":{"labels":{%q:"true"}}}`, lifecycle.OptOutLabel)
			p.AwaitTaints(0)
			p.AwaitTaints(1)
			Must(p.T, p.HasTaints(2, lifecycletest.ReclaimedTaint))
			Must(p.T, p.Keelson.Stop())
			p.Configure("").Start().AwaitTaints(2)
		},
		"a leader killed at 80% of the delay moves neither taint nor deadline": func(p *lifecycletest.Pool) {
			const delay = 10 * time.Second
			p.Configure("", "name: agent, selector: app=agent, taintAfter: 500ms, evictAfter: 10s").Grow(3).Start()
			leader := p.Keelson
			victim := p.Place(0, "victim")
			since := p.BreakAgent(0)
			p.Start().AwaitTaints(0, lifecycletest.ReclaimedTaint)
			version := p.CNR(0).ResourceVersion
			p.AwaitPassAfter(since.Add(delay * 8 / 10))
			leader.Kill()
			p.AwaitEvicted(victim)
			p.Logf("evicted %s after the deadline, which includes the wait for the Lease", time.Since(since.Add(delay)).Round(time.Millisecond))
			Must(p.T, Want("whether it was early", time.Since(since) < delay, false))
			Must(p.T, Want("the start of the failure", p.Record(0).UnhealthySince, since))
			Must(p.T, Want("the CNR's version", p.CNR(0).ResourceVersion, version))
		},
		"eviction spares what it must, and one refusal blocks nobody": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent).Grow(3).Start()
			Must(p.T, p.Cluster.Create(p.Context(), BudgetFor(p.Namespace, "one", "twice")))
			Must(p.T, p.Cluster.Create(p.Context(), BudgetFor(p.Namespace, "two", "twice")))
			finished := p.Place(0, "finished")
			terminating := p.Place(0, "terminating")
			p.SetStatus(finished, `{"phase":"Succeeded"}`)
			Must(p.T, p.Cluster.Delete(p.Context(), terminating))
			spared := []*corev1.Pod{
				p.Agent(0),
				finished,
				terminating,
				p.Place(1, "elsewhere"),
				p.SetReady(p.Place(0, "a-twice", lifecycletest.Labelled("twice")), true),
				p.Place(0, "shared", func(pod *corev1.Pod) { pod.Annotations = nil }),
				p.Place(0, "mirror", func(pod *corev1.Pod) {
					pod.Annotations[corev1.MirrorPodAnnotationKey] = "hash"
					pod.Spec.AutomountServiceAccountToken = new(false)
				}),
				p.Place(0, "daemon", func(pod *corev1.Pod) {
					// The garbage collector leaves an owner of a group that it cannot resolve.
					pod.OwnerReferences = []metav1.OwnerReference{
						{APIVersion: "apps.kruise.io/v1", Kind: "DaemonSet", Name: "set", UID: "set", Controller: new(true)},
					}
				}),
			}
			victims := []*corev1.Pod{p.Place(0, "victim"), p.Place(0, "foreigner", func(pod *corev1.Pod) { pod.Namespace = "default" })}
			p.BreakAgent(0)
			p.AwaitEvicted(victims...)
			p.AwaitEvicted(p.Place(0, "latecomer"))
			p.Cluster.AwaitEvent(p.T, p.Namespace, "EvictionRefused", "more than one PodDisruptionBudget")
			Must(p.T, p.Spared(spared...))
			Must(p.T, Want("evictions", p.Metric("keelson_lifecycle_actions_total", "action", "evict") <= 3, true))
		},
		"pods go at the configured rate, and recovery cancels the rest": func(p *lifecycletest.Pool) {
			p.Configure("evictionsPerSecond: 0.5", lifecycletest.QuickAgent).Grow(3).Start()
			var pods []*corev1.Pod
			for i := range 40 {
				pods = append(pods, p.Place(0, fmt.Sprint("victim-", i)))
			}
			count := func() (evicted int) {
				for _, pod := range pods {
					if p.IsEvicted(pod) {
						evicted++
					}
				}
				return evicted
			}
			since := p.BreakAgent(0)
			Eventually(p.T, func() error { return Want("whether two are evicted", count() >= 2, true) })
			p.MendAgent(0)
			evicted := count()
			allowed := 1 + int(time.Since(since).Seconds()/2)
			p.AwaitPassAfter(time.Now().Add(2 * time.Second))
			Must(p.T, Want("whether the rate held", evicted <= allowed, true))
			Must(p.T, Want("evictions in the end", count(), evicted))
		},
		"a dry run changes nothing, and says what it would do": func(p *lifecycletest.Pool) {
			p.Configure("dryRun: true", lifecycletest.QuickAgent+", handler: node, evictSelector: app=victim").Grow(3)
			victim := p.Place(0, "victim", lifecycletest.Labelled("victim"))
			version := p.Node(0).ResourceVersion
			p.Start().SetReady(p.Agent(0), false)
			p.Cluster.AwaitEvent(p.T, "default", "DryRunTainted", "would be tainted")
			p.Cluster.AwaitEvent(p.T, p.Namespace, "DryRunEvicted", "would be evicted")
			Must(p.T, p.Spared(victim))
			Must(p.T, Want("the Node's version", p.Node(0).ResourceVersion, version))
			actions := p.Cluster.Scrape(p.T, p.Keelson).By("keelson_lifecycle_actions_total", "dry_run")
			Must(p.T, Want("the actions", fmt.Sprint(actions), "map[true:2]"))
		},
	})
}

func TestLifecycleSafetyLimits(t *testing.T) {
	runPoolCases(t, map[string]func(*lifecycletest.Pool){
		"of 4 nodes, 2 failed agents are handled": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent).Grow(4).Start()
			for i := range 2 {
				p.BreakAgent(i)
				p.AwaitEvicted(p.Place(i, fmt.Sprint("victim-", i)))
				Must(p.T, p.HasTaints(i, lifecycletest.ReclaimedTaint))
			}
		},
		"of 20 nodes failing one by one, action halts at the limit": func(p *lifecycletest.Pool) {
			p.Configure("coolDown: 2s", lifecycletest.QuickAgent).Grow(20).Start()
			for i := range 4 {
				p.BreakAgent(i)
				p.AwaitEvicted(p.Place(i, fmt.Sprint("victim-", i)))
			}
			fifth := p.Place(4, "fifth")
			p.AwaitPassAfter(p.BreakAgent(4).Add(time.Second))
			p.Cluster.AwaitEvent(p.T, "default", "Halted", "5 of 20 nodes are unhealthy")
			Must(p.T, p.HasTaints(4))
			Must(p.T, p.HasTaints(3, lifecycletest.ReclaimedTaint))
			Must(p.T, p.Spared(fifth))
			Must(p.T, Want("the gauge", p.Metric("keelson_lifecycle_halted"), 1))
			ended := time.Now()
			p.MendAgent(0)
			p.AwaitEvicted(fifth)
			Must(p.T, p.HasTaints(0))
			Must(p.T, Want("whether the cool-down held", time.Since(ended) >= 2*time.Second, true))
		},
		"when 8 of 10 fail and recover a few seconds apart, nothing is evicted": func(p *lifecycletest.Pool) {
			p.Configure("", "name: agent, selector: app=agent, taintAfter: 1s, evictAfter: 6s").Grow(10).Start()
			var pods []*corev1.Pod
			for i := range 8 {
				pods = append(pods, p.Place(i, fmt.Sprint("pod-", i)))
			}
			for i := range 8 {
				p.AwaitPassAfter(p.BreakAgent(i).Add(time.Second))
			}
			for i := range 8 {
				p.MendAgent(i)
				p.AwaitPassAfter(time.Now().Add(time.Second))
			}
			for i := range 8 {
				Must(p.T, p.HasTaints(i))
				Must(p.T, p.Spared(pods[i]))
			}
		},
		"one zone's failure halts that zone alone": func(p *lifecycletest.Pool) {
			p.Configure("maxUnhealthy: 100%", lifecycletest.QuickAgent).Grow(7)
			for i := range 7 {
				p.Cluster.Merge(p.T, p.Node(i), `{"metadata":{"labels":{%q:"z%d"}}}`, corev1.LabelTopologyZone, i/4)
				p.SetReady(p.Agent(i), i == 3 || i > 4)
			}
			p.Start().AwaitEvicted(p.Place(4, "victim"))
			p.Cluster.AwaitEvent(p.T, "default", "Halted", "3 of 4 nodes in zone z0")
			Must(p.T, p.HasTaints(0))
		},
		"a mistyped selector taints and evicts nothing, and says so": func(p *lifecycletest.Pool) {
			p.Configure("", "name: agent, selector: app=agnet, taintAfter: 500ms, evictAfter: 1s").Grow(2).Start()
			victim := p.Place(0, "victim")
			p.AwaitPassAfter(p.AwaitUnhealthy(0).Add(time.Second))
			p.Cluster.AwaitEvent(p.T, "default", "Halted", "check its namespace and selector")
			Must(p.T, p.HasTaints(0))
			Must(p.T, p.HasTaints(1))
			Must(p.T, p.Spared(victim))
		},
	})
}
