package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/lifecycle"
)

func TestLifecycleTaintsAndEvicts(t *testing.T) {
	runPoolCases(t, map[string]func(*pool){
		"an operator's identical taint survives, and ours returns when overwritten": func(p *pool) {
			p.configure("", quickAgent).grow(4).start()
			p.c.Merge(p.T, p.cnr(0), `{"spec":{"taints":[{"key":"node.kubernetes.io/unschedulable","effect":"NoSchedule","qosLevel":"reclaimed_cores"}]}}`)
			p.breakAgent(0)
			p.breakAgent(1)
			p.awaitTaints(1, reclaimedTaint)
			p.c.Merge(p.T, p.cnr(1), `{"spec":{"taints":[{"key":"theirs","effect":"NoSchedule","qosLevel":"system_cores"}]}}`)
			p.awaitTaints(1, "theirs/system_cores", reclaimedTaint)
			p.mendAgent(0)
			p.mendAgent(1)
			p.awaitTaints(1, "theirs/system_cores")
			Must(p.T, p.hasTaints(0, reclaimedTaint))
		},
		"a taint stays until every agent that asks for it recovers": func(p *pool) {
			p.configure("", quickAgent, "name: b, selector: app=b, taintAfter: 500ms", "name: c, selector: app=b, taintAfter: 500ms, handler: node").grow(2)
			second := p.place(0, "b-0", labelled("b"))
			p.setReady(p.place(1, "b-1", labelled("b")), true)
			p.start().awaitPassAfter(p.breakAgent(0).Add(time.Second))
			p.mendAgent(0)
			p.awaitPassAfter(time.Now())
			Must(p.T, p.hasTaints(0, reclaimedTaint, lifecycle.TaintKey))
			p.setReady(second, true)
			p.awaitTaints(0)
		},
		"a node that leaves the scope, or whose agent is dropped, loses the taint": func(p *pool) {
			p.configure("maxUnhealthy: 3", quickAgent).grow(4).start()
			for i := range 3 {
				p.breakAgent(i)
				p.awaitTaints(i, reclaimedTaint)
			}
			p.c.Merge(p.T, p.node(0), `{"metadata":{"labels":{"pool":null}}}`)
			p.c.Merge(p.T, p.node(1), `{"metadata":{"labels":{%q:"true"}}}`, lifecycle.OptOutLabel)
			p.awaitTaints(0)
			p.awaitTaints(1)
			Must(p.T, errors.Join(p.hasTaints(2, reclaimedTaint), p.keelson.Stop()))
			p.configure("").start().awaitTaints(2)
		},
		"a leader killed at 80% of the delay moves neither taint nor deadline": func(p *pool) {
			const delay = 10 * time.Second
			p.configure("", "name: agent, selector: app=agent, taintAfter: 500ms, evictAfter: 10s").grow(3).start()
			leader, victim, since := p.keelson, p.place(0, "victim"), p.breakAgent(0)
			p.start().awaitTaints(0, reclaimedTaint)
			version := p.cnr(0).ResourceVersion
			p.awaitPassAfter(since.Add(delay * 8 / 10))
			leader.Kill()
			p.awaitEvicted(victim)
			p.Logf("evicted %s after the deadline, which includes the wait for the Lease", time.Since(since.Add(delay)).Round(time.Millisecond))
			Must(p.T, errors.Join(Want("whether it was early", time.Since(since) < delay, false),
				Want("the start of the failure", p.record(0).UnhealthySince, since), Want("the CNR's version", p.cnr(0).ResourceVersion, version)))
		},
		"eviction spares what it must, and one refusal blocks nobody": func(p *pool) {
			p.configure("", quickAgent).grow(3).start()
			Must(p.T, errors.Join(p.c.Create(p.Context(), budgetFor(p.namespace, "one", "twice")), p.c.Create(p.Context(), budgetFor(p.namespace, "two", "twice"))))
			finished, terminating := p.place(0, "finished"), p.place(0, "terminating")
			p.setStatus(finished, `{"phase":"Succeeded"}`)
			Must(p.T, p.c.Delete(p.Context(), terminating))
			spared := []*corev1.Pod{
				p.agent(0), finished, terminating, p.place(1, "elsewhere"), p.setReady(p.place(0, "a-twice", labelled("twice")), true),
				p.place(0, "shared", func(pod *corev1.Pod) { pod.Annotations = nil }),
				p.place(0, "mirror", func(pod *corev1.Pod) {
					pod.Annotations[corev1.MirrorPodAnnotationKey], pod.Spec.AutomountServiceAccountToken = "hash", new(false)
				}),
				p.place(0, "daemon", func(pod *corev1.Pod) {
					// The garbage collector leaves an owner of a group that it cannot resolve.
					pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps.kruise.io/v1", Kind: "DaemonSet", Name: "set", UID: "set", Controller: new(true)}}
				}),
			}
			victims := []*corev1.Pod{p.place(0, "victim"), p.place(0, "foreigner", func(pod *corev1.Pod) { pod.Namespace = "default" })}
			p.breakAgent(0)
			p.awaitEvicted(victims...)
			p.awaitEvicted(p.place(0, "latecomer"))
			p.c.AwaitEvent(p.T, p.namespace, "EvictionRefused", "more than one PodDisruptionBudget")
			Must(p.T, errors.Join(p.spared(spared...), Want("evictions", p.c.Scrape(p.T, p.keelson).Sum("keelson_lifecycle_actions_total", "action", "evict") <= 3, true)))
		},
		"pods go at the configured rate, and recovery cancels the rest": func(p *pool) {
			p.configure("evictionsPerSecond: 0.5", quickAgent).grow(3).start()
			var pods []*corev1.Pod
			for i := range 40 {
				pods = append(pods, p.place(0, fmt.Sprint("victim-", i)))
			}
			count := func() (evicted int) {
				for _, pod := range pods {
					if p.isEvicted(pod) {
						evicted++
					}
				}
				return evicted
			}
			since := p.breakAgent(0)
			Eventually(p.T, func() error { return Want("whether two are evicted", count() >= 2, true) })
			p.mendAgent(0)
			evicted, allowed := count(), 1+int(time.Since(since).Seconds()/2)
			p.awaitPassAfter(time.Now().Add(2 * time.Second))
			Must(p.T, errors.Join(Want("whether the rate held", evicted <= allowed, true), Want("evictions in the end", count(), evicted)))
		},
		"a dry run changes nothing, and says what it would do": func(p *pool) {
			p.configure("dryRun: true", quickAgent+", handler: node, evictSelector: app=victim").grow(3)
			victim, version := p.place(0, "victim", labelled("victim")), p.node(0).ResourceVersion
			p.start().setReady(p.agent(0), false)
			p.c.AwaitEvent(p.T, "default", "DryRunTainted", "would be tainted")
			p.c.AwaitEvent(p.T, p.namespace, "DryRunEvicted", "would be evicted")
			Must(p.T, errors.Join(p.spared(victim), Want("the Node's version", p.node(0).ResourceVersion, version),
				Want("the actions", fmt.Sprint(p.c.Scrape(p.T, p.keelson).By("keelson_lifecycle_actions_total", "dry_run")), "map[true:2]")))
		},
	})
}

func TestLifecycleBrakes(t *testing.T) {
	runPoolCases(t, map[string]func(*pool){
		"of 4 nodes, 2 failed agents are handled": func(p *pool) {
			p.configure("", quickAgent).grow(4).start()
			for i := range 2 {
				p.breakAgent(i)
				p.awaitEvicted(p.place(i, fmt.Sprint("victim-", i)))
				Must(p.T, p.hasTaints(i, reclaimedTaint))
			}
		},
		"of 20 nodes failing one by one, action halts at the limit": func(p *pool) {
			p.configure("coolDown: 2s", quickAgent).grow(20).start()
			for i := range 4 {
				p.breakAgent(i)
				p.awaitEvicted(p.place(i, fmt.Sprint("victim-", i)))
			}
			fifth := p.place(4, "fifth")
			p.awaitPassAfter(p.breakAgent(4).Add(time.Second))
			p.c.AwaitEvent(p.T, "default", "Halted", "5 of 20 nodes are unhealthy")
			Must(p.T, errors.Join(p.hasTaints(4), p.hasTaints(3, reclaimedTaint), p.spared(fifth), Want("the gauge", p.c.Scrape(p.T, p.keelson).Sum("keelson_lifecycle_halted"), 1)))
			ended := time.Now()
			p.mendAgent(0)
			p.awaitEvicted(fifth)
			Must(p.T, errors.Join(p.hasTaints(0), Want("whether the cool-down held", time.Since(ended) >= 2*time.Second, true)))
		},
		"when 8 of 10 fail and recover a few seconds apart, nothing is evicted": func(p *pool) {
			p.configure("", "name: agent, selector: app=agent, taintAfter: 1s, evictAfter: 6s").grow(10).start()
			var pods []*corev1.Pod
			for i := range 8 {
				pods = append(pods, p.place(i, fmt.Sprint("pod-", i)))
			}
			for i := range 8 {
				p.awaitPassAfter(p.breakAgent(i).Add(time.Second))
			}
			for i := range 8 {
				p.mendAgent(i)
				p.awaitPassAfter(time.Now().Add(time.Second))
			}
			for i := range 8 {
				Must(p.T, errors.Join(p.hasTaints(i), p.spared(pods[i])))
			}
		},
		"one zone's failure halts that zone alone": func(p *pool) {
			p.configure("maxUnhealthy: 100%", quickAgent).grow(7)
			for i := range 7 {
				p.c.Merge(p.T, p.node(i), `{"metadata":{"labels":{%q:"z%d"}}}`, corev1.LabelTopologyZone, i/4)
				p.setReady(p.agent(i), i == 3 || i > 4)
			}
			p.start().awaitEvicted(p.place(4, "victim"))
			p.c.AwaitEvent(p.T, "default", "Halted", "3 of 4 nodes in zone z0")
			Must(p.T, p.hasTaints(0))
		},
		"a mistyped selector taints and evicts nothing, and says so": func(p *pool) {
			p.configure("", "name: agent, selector: app=agnet, taintAfter: 500ms, evictAfter: 1s").grow(2).start()
			victim := p.place(0, "victim")
			p.awaitPassAfter(p.awaitUnhealthy(0).Add(time.Second))
			p.c.AwaitEvent(p.T, "default", "Halted", "check its namespace and selector")
			Must(p.T, errors.Join(p.hasTaints(0), p.hasTaints(1), p.spared(victim)))
		},
	})
}
