package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/scheduler/schedulertest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// gangCase has a namespace of its own on two nodes. Those have four zones of 15 CPUs, and so room for four pods of 10.
type gangCase struct {
	*testing.T
	c         *Cluster
	api       schedulertest.GangAPI
	namespace string
}

func TestGangsStartWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "2", "--pod-groups", "--report", "keelson", "--report-lag", "0s")
	schedulertest.CreatePriorityClass(t, c, "high", 100)
	both := []schedulertest.GangAPI{schedulertest.Native, schedulertest.Plugins}
	for name, tc := range map[string]struct {
		apis []schedulertest.GangAPI
		run  func(gangCase)
	}{
		"one that fits by totals but not by zones holds nothing, and starts when there is room": {both, gangWaitsForZones},
		"a member is never bound while its group is missing or short":                           {both, gangWaitsToBeComplete},
		"one preempts only if all of it then fits":                                              {both, gangPreemptsNobodyInVain},
		"one with no member to spare is preempted whole":                                        {both, gangIsPreemptedWhole},
		"younger ones go ahead only until that delays an older one":                             {both, gangIsNotStarved},
		"small members leave a zone for the large one":                                          {both, gangOfMixedSizes},
		"members may differ in priority, and minResources must be free":                         {both[1:], gangOfSchedulerPlugins},
		"a start that broke off is undone":                                                      {both[1:], strandedGangIsReleased},
	} {
		for _, api := range tc.apis {
			t.Run(fmt.Sprint(api, ": ", name), func(t *testing.T) {
				g := gangCase{T: t, c: c, api: api, namespace: c.Namespace(t)}
				t.Cleanup(func() {
					ctx := context.WithoutCancel(t.Context())
					Must(t, c.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(g.namespace)))
					Eventually(t, func() error {
						var left corev1.PodList
						return errors.Join(c.List(ctx, &left, client.InNamespace(g.namespace)), Want("pods", len(left.Items), 0))
					})
				})
				tc.run(g)
			})
		}
	}
}

func (g gangCase) gang(name string, containers ...string) *schedulertest.Gang {
	return schedulertest.NewGang(g.api, g.namespace, name, containers...)
}

func (g gangCase) members(gang *schedulertest.Gang) []corev1.Pod {
	return g.c.Pods(g.T, g.namespace, client.MatchingLabels{"gang": gang.Name})
}

func (g gangCase) awaitRunning(gang *schedulertest.Gang) {
	g.Helper()
	for _, member := range gang.Members {
		AwaitPhase(g.T, g.c, gang.Member(member), corev1.PodRunning)
	}
}

// awaitRefused waits until every member is unbound and has been told all of parts.
func (g gangCase) awaitRefused(gang *schedulertest.Gang, parts ...string) {
	g.Helper()
	for _, member := range gang.Members {
		AwaitUnschedulable(g.T, g.c, gang.Member(member), parts...)
	}
	g.wantBound(gang, 0)
}

func (g gangCase) wantBound(gang *schedulertest.Gang, want int) {
	g.Helper()
	bound := slices.DeleteFunc(g.members(gang), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil })
	Must(g, Want("the bound members of "+gang.Name, len(bound), want))
}

func (g gangCase) end(gang *schedulertest.Gang) {
	Must(g, g.c.DeleteAllOf(g.Context(), &corev1.Pod{}, client.InNamespace(g.namespace), client.MatchingLabels{"gang": gang.Name}))
}

func (g gangCase) run(pod *corev1.Pod) *corev1.Pod {
	g.Helper()
	AwaitPhase(g.T, g.c, CreatePod(g.T, g.c, g.namespace, pod), corev1.PodRunning)
	return pod
}

func gangWaitsForZones(g gangCase) {
	first := g.gang("first", "10", "10", "10").Create(g.T, g.c)
	g.awaitRunning(first)
	second := g.gang("second", "10", "10", "10").Create(g.T, g.c)
	g.awaitRefused(second, "second needs 3 members at once: 1 fit, and then second-1 does not", "it needs 10 cpu (zone 0 has 5, zone 1 has 5 free)")

	Must(g, g.c.Delete(g.Context(), g.run(shapes.Pod("takes-the-last-zone", "15"))))
	g.end(first)
	g.awaitRunning(second)
}

func gangWaitsToBeComplete(g gangCase) {
	gang := g.gang("late", "1", "1", "1")
	for _, member := range gang.Members[:2] {
		Must(g, g.c.Create(g.Context(), gang.Member(member)))
	}
	g.c.AwaitEvent(g, g.namespace, "WaitingForGang", "does not exist")
	Must(g, g.c.Create(g.Context(), gang.Group(g.T)))
	g.c.AwaitEvent(g, g.namespace, "WaitingForGang", "late needs 3 members, and only 2 exist")
	g.wantBound(gang, 0)
	Must(g, g.c.Create(g.Context(), gang.Member(gang.Members[2])))
	g.awaitRunning(gang)
}

func gangPreemptsNobodyInVain(g gangCase) {
	for i := range 4 {
		g.run(shapes.Pod(fmt.Sprint("low-", i), "10"))
	}
	survivors := func() int { return len(g.c.Pods(g, g.namespace, client.MatchingFields{"status.phase": "Running"})) }
	// Five pods of 10 CPUs fit the nodes' totals.
	tooLarge := g.gang("too-large", slices.Repeat([]string{"10"}, 5)...)
	tooLarge.PriorityClass = "high"
	g.awaitRefused(tooLarge.Create(g.T, g.c), "needs 5 members at once")
	Must(g, Want("the running pods", survivors(), 4))
	Must(g, Want("the preemptions", len(g.c.Events(g, g.namespace, "Preempted")), 0))
	g.end(tooLarge)

	pair := g.gang("pair", "10", "10")
	pair.PriorityClass = "high"
	g.awaitRunning(pair.Create(g.T, g.c))
	Must(g, Want("the running pods", survivors(), 4))
}

func gangIsPreemptedWhole(g gangCase) {
	victim := g.gang("victim", "10", "10", "10", "10").Create(g.T, g.c)
	g.awaitRunning(victim)
	urgent := shapes.Pod("urgent", "10")
	urgent.Spec.PriorityClassName = "high"
	g.run(urgent)
	Eventually(g, func() error { return Want("the members", len(g.members(victim)), 0) })
}

func gangIsNotStarved(g gangCase) {
	// Gangs of the same second are in order of name.
	first := g.gang("a", "10", "10").Create(g.T, g.c)
	g.awaitRunning(first)
	large := g.gang("b", "10", "10", "10", "10").Create(g.T, g.c)
	g.awaitRefused(large, "2 fit")
	overtaker := g.gang("c", "10")
	// The claim must last while the overtaker stops.
	overtaker.Members[0].Annotations = map[string]string{knobs.StopTime: "2s"}
	g.awaitRunning(overtaker.Create(g.T, g.c))

	g.end(first)
	g.awaitRefused(large, "3 fit")
	younger := g.gang("d", "10").Create(g.T, g.c)
	g.awaitRefused(younger, "kept for PodGroup "+g.namespace+"/b, which has waited longer")
	g.end(overtaker)
	g.awaitRunning(large)
	g.end(large)
	g.awaitRunning(younger)
}

func gangOfMixedSizes(g gangCase) {
	g.awaitRunning(g.gang("mixed", "7", "7", "7", "7", "15", "15").Create(g.T, g.c))
}

func gangOfSchedulerPlugins(g gangCase) {
	ray := g.gang("ray", "10", "10", "10")
	ray.Members[0].Spec.PriorityClassName = "high"
	g.awaitRunning(ray.Create(g.T, g.c))

	spark := g.gang("spark", "1")
	group := spark.Group(g.T)
	Must(g, g.c.Create(g.Context(), group))
	g.c.Merge(g, group, `{"spec":{"minResources":{"cpu":"41"}}}`)
	// The scheduler hears of groups and of pods apart, so a later group shows that it has heard of the change.
	g.awaitRunning(g.gang("marker", "1").Create(g.T, g.c))
	Must(g, g.c.Create(g.Context(), spark.Member(spark.Members[0])))
	g.awaitRefused(spark, "wants 41 cpu free (minResources), and the nodes have 29")
	g.end(ray)
	g.awaitRunning(spark)
}

func strandedGangIsReleased(g gangCase) {
	gang := g.gang("torn", "10", "10", "16")
	owner := CreateForTest(g.T, g.c, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: g.namespace, Name: "owner"}})
	gang.Members[0].OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	g.awaitRefused(gang.Create(g.T, g.c), "does not fit the NUMA zones of any node")

	// This is what a leader leaves that stops in the middle of a gang's binds.
	for _, member := range gang.Members[:2] {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: member.Name}, Target: corev1.ObjectReference{Name: "node-0"}}
		Must(g, g.c.Kube.CoreV1().Pods(g.namespace).Bind(g.Context(), binding, metav1.CreateOptions{}))
	}
	g.c.Merge(g, gang.Group(g.T), `{"spec":{"scheduleTimeoutSeconds":1}}`)
	g.c.AwaitEvent(g, g.namespace, "GangStranded", "Deleted, as only 2 of the 3 members")
	// No controller would replace the second.
	Eventually(g, func() error { return Want("the members", len(g.members(gang)), 2) })
	g.wantBound(gang, 1)
}
