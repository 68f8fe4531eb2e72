package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// controlledBy stands in for a ReplicaSet. The garbage collector leaves an owner whose group it cannot resolve.
func controlledBy(name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "example.com/v1", Kind: "Set", Name: name, UID: types.UID(name), Controller: new(true)},
		}
	}
}

func toleratesEverything(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

// awaitIdle waits until the controller has made no pass for longer than any of its retries would take.
func awaitIdle(p *lifecycletest.Pool) {
	p.Helper()
	last := passes(p)
	since := time.Now()
	Eventually(p.T, func() error {
		if count := passes(p); count != last {
			last = count
			since = time.Now()
		}
		return Want("whether the controller is idle", last > 0 && time.Since(since) > 2*time.Second, true)
	})
}

func TestLifecycleEvictionComesToAnEnd(t *testing.T) {
	runPoolCases(t, map[string]func(*lifecycletest.Pool){
		"after the last pod the controller rests, until another arrives": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent).Grow(3).Start()
			victim := p.Place(0, "victim")
			p.BreakAgent(0)
			p.AwaitEvicted(victim)
			awaitIdle(p)
			table := listNodes(p)
			Must(p.T, Contains(table, "nothing: no pod is left to evict"))
			Must(p.T, Want("whether eviction is said to be due", strings.Contains(table, "is due"), false))
			p.AwaitEvicted(p.Place(0, "latecomer"))
		},
		"a workload that tolerates every taint is evicted once, even across leaders": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent).Grow(3).Start()
			original := p.Place(0, "original", controlledBy("set"), toleratesEverything)
			p.BreakAgent(0)
			p.AwaitEvicted(original)
			replacement := p.Place(0, "replacement", controlledBy("set"), toleratesEverything)
			p.AwaitPassAfter(time.Now().Add(time.Second))
			Must(p.T, p.Spared(replacement))
			p.Cluster.AwaitEvent(p.T, p.Namespace, "EvictionSkipped", "did not keep this pod off the node")

			Must(p.T, p.Keelson.Stop())
			p.Start().AwaitPassAfter(time.Now())
			Must(p.T, p.Spared(replacement))
		},
		"a workload that is pinned to the node is evicted once": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent).Grow(3).Start()
			original := p.Place(0, "original", controlledBy("set"))
			p.BreakAgent(0)
			p.AwaitEvicted(original)
			replacement := p.Place(0, "replacement", controlledBy("set"))
			p.AwaitEvicted(p.Place(0, "stranger", controlledBy("other")))
			p.AwaitPassAfter(time.Now().Add(time.Second))
			Must(p.T, p.Spared(replacement))
		},
		"a node with many pods does not hold up another": func(p *lifecycletest.Pool) {
			p.Configure("evictionsPerSecond: 1", lifecycletest.QuickAgent).Grow(4)
			var crowd []*corev1.Pod
			for i := range 20 {
				crowd = append(crowd, p.Place(0, fmt.Sprint("crowd-", i)))
			}
			alone := p.Place(1, "alone")
			p.SetReady(p.Agent(0), false)
			p.SetReady(p.Agent(1), false)
			p.Start().AwaitEvicted(alone)
			Must(p.T, Want("whether the crowded node was emptied first", allEvicted(p, crowd), false))
		},
	})
}

func allEvicted(p *lifecycletest.Pool, pods []*corev1.Pod) bool {
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !p.IsEvicted(pod) })
}
