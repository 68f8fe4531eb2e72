package e2e

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shapes"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func TestDrains(t *testing.T) {
	runServiceCases(t, bin.Start(t), map[string]func(*service){
		"an eviction excludes the server by its real ID, waits for its app and then succeeds": func(s *service) {
			pod := s.apply().settle().hold(1, "app")
			s.awaitRetryLater(func() error { return s.evict(pod) }, "waiting for 1 app(s) to end")
			s.awaitExcluded(serverID(pod))
			s.c.AwaitEvent(s.T, s.namespace, "DrainEmptying", pod.Name)
			for i := range 4 {
				got, err := standin.StartApp(s.Context(), s.coordinator(i%2), fmt.Sprint("new-", i))
				Must(s.T, errors.Join(err, Want("whether new work avoids it", got != pod.Name, true)))
			}
			s.end(pod, "app")
			Eventually(s.T, func() error { return s.evict(pod) })
			s.awaitExcluded()
			s.settle()
		},
		"deleting a server drains it and then succeeds": func(s *service) {
			pod := s.apply().settle().server(0)
			s.awaitRetryLater(func() error { return s.remove(pod) }, "may hold data")
			Eventually(s.T, func() error { return s.remove(pod) })
			Eventually(s.T, gone(s.T, s.c, pod))
			s.settle()
		},
		"an abandoned drain expires": func(s *service) {
			pod := s.edit(`{shuffleServer: {drain: {abandonAfterSeconds: 3}}}`).apply().settle().hold(0, "app")
			s.awaitRetryLater(func() error { return s.remove(pod) }, "to end")
			s.awaitDrains()
			s.awaitExcluded()
			Must(s.T, Want("target keys", len(s.rss().Status.TargetKeys), 0))
		},
		"a dry run changes nothing": func(s *service) {
			pod := s.apply().settle().server(0)
			s.awaitRetryLater(func() error { return s.c.Delete(s.Context(), pod, client.DryRunAll) }, "drained first")
			s.awaitRetryLater(func() error { return s.evict(pod, metav1.DryRunAll) }, "drained first")
			s.sawEverything()
			Must(s.T, errors.Join(s.atRest(), Want("the pod's version", s.server(0).ResourceVersion, pod.ResourceVersion)))
		},
		"an unreachable server stays until it is forced": func(s *service) {
			pod := s.apply().settle().server(0)
			s.c.Annotate(s.T, pod, knobs.PodState, knobs.Unreachable)
			s.awaitRetryLater(func() error { return s.evict(pod) }, "count of apps is unknown")
			s.c.Annotate(s.T, pod, "keelson.io/force-delete", "true")
			Eventually(s.T, func() error { return s.evict(pod) })
		},
		"a server that is not running can be deleted and evicted": func(s *service) {
			s.apply().settle()
			for ordinal, request := range []func(*corev1.Pod) error{s.remove, func(pod *corev1.Pod) error { return s.evict(pod) }} {
				pod := s.server(ordinal)
				s.c.Annotate(s.T, pod, knobs.PodState, knobs.Crashed)
				Eventually(s.T, func() error { return request(pod) })
			}
		},
		"drains run side by side up to the budget, and the user's lines survive": func(s *service) {
			s.edit(`{shuffleServer: {replicas: 4, drain: {maxParallel: 2}}}`).apply().settle()
			s.c.Merge(s.T, s.exclusions(), `{"data":{"exclude_nodes":"# mine\n192.0.2.1-19997"}}`)
			for ordinal, why := range []string{"to end", "to end", "waiting its turn"} {
				pod := s.hold(ordinal, "app")
				s.awaitRetryLater(func() error { return s.evict(pod) }, why)
			}
			s.sawEverything()
			s.awaitDrains("0:Emptying", "1:Emptying", "2:Queued")
			s.awaitExcluded("192.0.2.1-19997", serverID(s.server(0)), serverID(s.server(1)))
			Must(s.T, contains(s.exclusions().Data["exclude_nodes"], "# mine\n"))
		},
		"a scale-down drains only the surplus, and a cancelled one restores it": func(s *service) {
			top := s.apply().settle().hold(2, "app")
			s.edit(`{shuffleServer: {replicas: 1, drain: {maxParallel: 3}}}`).apply()
			s.awaitDrains("1:Released", "2:Emptying")
			s.edit(`{shuffleServer: {replicas: 3}}`).apply().settle().awaitExcluded()
			s.awaitRetryLater(func() error { return s.evict(s.server(1), metav1.DryRunAll) }, "drained first")
			s.end(top, "app")
			s.edit(`{shuffleServer: {replicas: 1}}`).apply().awaitImages("0.10.0")
		},
		"an autoscaler's scale-down waits for the drain, and its count is kept": func(s *service) {
			s.edit(`{shuffleServer: {replicas: 9, autoscaler: {enable: true, hpaSpec: {minReplicas: 3, maxReplicas: 5}}}}`).apply().settle()
			top := s.hold(2, "app")
			s.c.Merge(s.T, Read[appsv1.StatefulSet](s.T, s.c, s.namespace, serverSet), `{"spec":{"replicas":2}}`)
			s.awaitDrains("2:Emptying")
			s.end(top, "app")
			s.awaitImages("0.10.0 0.10.0")
			s.settle().sawEverything()
			Must(s.T, Want("replicas", *Read[appsv1.StatefulSet](s.T, s.c, s.namespace, serverSet).Spec.Replicas, 2))
		},
		"deleting the resource waits for apps, whatever a namesake elsewhere does": func(s *service) {
			namesake := newService(s.T, s.c).apply().settle()
			namesake.hold(0, "long")
			pod, rss := s.apply().settle().hold(1, "app"), s.rss()
			Must(s.T, s.c.Delete(s.Context(), rss))
			s.awaitDrains("0:Queued", "1:Queued", "2:Queued")
			Must(s.T, Want("the phase", s.rss().Status.Phase, v1alpha1.Terminating))
			s.end(pod, "app")
			Eventually(s.T, gone(s.T, s.c, rss))
			Eventually(s.T, func() error { return Want("pods", len(s.c.Pods(s.T, s.namespace)), 0) })
			Must(s.T, namesake.atRest())
		},
		"deleting the namespace waits for apps, and ends": func(s *service) {
			pod, namespace := s.apply().settle().hold(1, "app"), Read[corev1.Namespace](s.T, s.c, "", s.namespace)
			Must(s.T, s.c.Delete(s.Context(), namespace))
			Eventually(s.T, func() error { return Want("the phase", s.rss().Status.Phase, v1alpha1.Terminating) })
			s.end(pod, "app")
			Eventually(s.T, gone(s.T, s.c, namespace))
		},
		"a resource that never ran, or that had failed, can be deleted": func(s *service) {
			s.manifests = s.manifests[1:]
			s.apply().awaitCondition("Ready", "ConfigMapMissing")
			rss := s.rss()
			rss.Status.Phase = v1alpha1.Failed
			Must(s.T, errors.Join(s.c.Status().Update(s.Context(), rss), s.c.Delete(s.Context(), rss)))
			Eventually(s.T, gone(s.T, s.c, rss))
		},
	})
}

func TestServersLeaveADepartingNodeUnlessTooFewWouldRemain(t *testing.T) {
	c := bin.Start(t, "--nodes", "3")
	s := newService(t, c).edit(`{shuffleServer: {hostNetwork: true, drain: {maxParallel: 3, minAvailable: 1}}}`).apply().settle()
	node := func(ordinal int) *corev1.Node { return Read[corev1.Node](t, c, "", s.server(ordinal).Spec.NodeName) }
	for _, key := range []string{"karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler", "keelson.io/agent-unhealthy"} {
		c.Merge(t, node(0), `{"spec":{"taints":[{"key":%q,"effect":"NoSchedule"}]}}`, key)
		s.awaitDrains("0:Released")
		c.Merge(t, node(0), `{"spec":{"taints":null}}`)
		s.awaitDrains()
	}
	for ordinal, drains := range [][]string{{"0:Released"}, {"0:Released", "1:Released"}, {"0:Released", "1:Released", "2:Queued"}} {
		c.Merge(t, node(ordinal), `{"spec":{"unschedulable":true}}`)
		s.awaitDrains(drains...)
	}
	// A node upgrade must get past the last server too.
	last := s.server(2)
	Eventually(t, func() error { return s.evict(last) })
}

func TestWhileKeelsonIsDown(t *testing.T) {
	c := bin.Start(t, "--replicas", "0", "--nodes", "3")
	keelson := c.Daemon(t)
	s := newService(t, c).edit(`{shuffleServer: {hostNetwork: true}}`).apply().settle()
	drained, busy := s.server(0), s.hold(1, "app")
	s.awaitRetryLater(func() error { return s.evict(drained) }, "may hold data")
	Eventually(t, func() error { return Want("the label", s.server(0).Labels["keelson.io/released"], "drained") })
	budgetIsCurrent := func() error {
		budget := Read[policyv1.PodDisruptionBudget](t, c, s.namespace, serverSet)
		return Want("whether the budget is current", budget.Status.ObservedGeneration, budget.Generation)
	}
	Eventually(t, budgetIsCurrent)
	Must(t, keelson.Stop())

	// An autoscaler carries on without keelson, and its scale-down must not open the budget.
	set := Read[appsv1.StatefulSet](t, c, s.namespace, serverSet)
	c.Merge(t, set, `{"spec":{"replicas":1}}`)
	c.Merge(t, Read[policyv1.PodDisruptionBudget](t, c, s.namespace, serverSet), `{"spec":{"unhealthyPodEvictionPolicy":"IfHealthyBudget"}}`)
	Eventually(t, budgetIsCurrent)
	s.awaitRetryLater(func() error { return s.evict(busy) }, "disruption budget")
	c.Merge(t, set, `{"spec":{"replicas":3}}`)
	Must(t, refused(s.remove(busy), "failed calling webhook"))
	for _, name := range []string{"other", "rss-shuffle-server-lookalike"} {
		Must(t, s.evict(create(t, c, s.namespace, shapes.Burstable(shapes.Pod(name, "1")))))
	}
	Must(t, s.evict(drained))
	Eventually(t, func() error {
		return errors.Join(gone(t, c, drained)(), Want("the ID", serverID(s.server(0)), serverID(drained)))
	})

	// The exclusion ends though nobody saw the pod go, and its same-ID replacement gets work.
	c.Daemon(t)
	s.settle().awaitExcluded()
	s.hold(2, "app")
	Eventually(t, func() error {
		got, err := standin.StartApp(t.Context(), s.coordinator(0), "app")
		return errors.Join(err, Want("the server with the new app", got, drained.Name))
	})
	Must(t, Want("lost data", len(s.lostData()), 0))
}
