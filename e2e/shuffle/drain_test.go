package shuffle_test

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
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func TestDrains(t *testing.T) {
	shuffletest.RunCases(t, bin.Start(t), map[string]func(*shuffletest.Service){
		"an eviction excludes the server by its real ID, waits for its app and then succeeds": func(s *shuffletest.Service) {
			pod := s.Apply().Settle().Hold(1, "app")
			s.AwaitRetryLater(func() error { return s.Evict(pod) }, "waiting for 1 app(s) to end")
			s.AwaitExcluded(shuffletest.ServerID(pod))
			s.Cluster.AwaitEvent(s.T, s.Namespace, "DrainEmptying", pod.Name)
			for i := range 4 {
				got, err := standin.StartApp(s.Context(), s.Coordinator(i%2), fmt.Sprint("new-", i))
				Must(s.T, errors.Join(err, Want("whether new work avoids it", got != pod.Name, true)))
			}
			s.End(pod, "app")
			Eventually(s.T, func() error { return s.Evict(pod) })
			s.AwaitExcluded()
			s.Settle()
		},
		"deleting a server drains it and then succeeds": func(s *shuffletest.Service) {
			pod := s.Apply().Settle().Server(0)
			s.AwaitRetryLater(func() error { return s.Remove(pod) }, "may hold data")
			Eventually(s.T, func() error { return s.Remove(pod) })
			Eventually(s.T, Gone(s.T, s.Cluster, pod))
			s.Settle()
		},
		"an abandoned drain expires": func(s *shuffletest.Service) {
			pod := s.Edit(`{shuffleServer: {drain: {abandonAfterSeconds: 3}}}`).Apply().Settle().Hold(0, "app")
			s.AwaitRetryLater(func() error { return s.Remove(pod) }, "to end")
			s.AwaitDrains()
			s.AwaitExcluded()
			Must(s.T, Want("target keys", len(s.RSS().Status.TargetKeys), 0))
		},
		"a dry run changes nothing": func(s *shuffletest.Service) {
			pod := s.Apply().Settle().Server(0)
			s.AwaitRetryLater(func() error { return s.Cluster.Delete(s.Context(), pod, client.DryRunAll) }, "drained first")
			s.AwaitRetryLater(func() error { return s.Evict(pod, metav1.DryRunAll) }, "drained first")
			s.SawEverything()
			Must(s.T, errors.Join(s.AtRest(), Want("the pod's version", s.Server(0).ResourceVersion, pod.ResourceVersion)))
		},
		"an unreachable server stays until it is forced": func(s *shuffletest.Service) {
			pod := s.Apply().Settle().Server(0)
			s.Cluster.Annotate(s.T, pod, knobs.PodState, knobs.Unreachable)
			s.AwaitRetryLater(func() error { return s.Evict(pod) }, "count of apps is unknown")
			s.Cluster.Annotate(s.T, pod, "keelson.io/force-delete", "true")
			Eventually(s.T, func() error { return s.Evict(pod) })
		},
		"a server that is not running can be deleted and evicted": func(s *shuffletest.Service) {
			s.Apply().Settle()
			for ordinal, request := range []func(*corev1.Pod) error{s.Remove, func(pod *corev1.Pod) error { return s.Evict(pod) }} {
				pod := s.Server(ordinal)
				s.Cluster.Annotate(s.T, pod, knobs.PodState, knobs.Crashed)
				Eventually(s.T, func() error { return request(pod) })
			}
		},
		"drains run side by side up to the budget, and the user's lines survive": func(s *shuffletest.Service) {
			s.Edit(`{shuffleServer: {replicas: 4, drain: {maxParallel: 2}}}`).Apply().Settle()
			s.Cluster.Merge(s.T, s.Exclusions(), `{"data":{"exclude_nodes":"# mine\n192.0.2.1-19997"}}`)
			for ordinal, why := range []string{"to end", "to end", "waiting its turn"} {
				pod := s.Hold(ordinal, "app")
				s.AwaitRetryLater(func() error { return s.Evict(pod) }, why)
			}
			s.SawEverything()
			s.AwaitDrains("0:Emptying", "1:Emptying", "2:Queued")
			s.AwaitExcluded("192.0.2.1-19997", shuffletest.ServerID(s.Server(0)), shuffletest.ServerID(s.Server(1)))
			Must(s.T, Contains(s.Exclusions().Data["exclude_nodes"], "# mine\n"))
		},
		"a scale-down drains only the surplus, and a cancelled one restores it": func(s *shuffletest.Service) {
			top := s.Apply().Settle().Hold(2, "app")
			s.Edit(`{shuffleServer: {replicas: 1, drain: {maxParallel: 3}}}`).Apply()
			s.AwaitDrains("1:Released", "2:Emptying")
			s.Edit(`{shuffleServer: {replicas: 3}}`).Apply().Settle().AwaitExcluded()
			s.AwaitRetryLater(func() error { return s.Evict(s.Server(1), metav1.DryRunAll) }, "drained first")
			s.End(top, "app")
			s.Edit(`{shuffleServer: {replicas: 1}}`).Apply().AwaitImages("0.10.0")
		},
		"an autoscaler's scale-down waits for the drain, and its count is kept": func(s *shuffletest.Service) {
			s.Edit(`{shuffleServer: {replicas: 9, autoscaler: {enable: true, hpaSpec: {minReplicas: 3, maxReplicas: 5}}}}`).Apply().Settle()
			top := s.Hold(2, "app")
			s.Cluster.Merge(s.T, Read[appsv1.StatefulSet](s.T, s.Cluster, s.Namespace, shuffletest.ServerSet), `{"spec":{"replicas":2}}`)
			s.AwaitDrains("2:Emptying")
			s.End(top, "app")
			s.AwaitImages("0.10.0 0.10.0")
			s.Settle().SawEverything()
			Must(s.T, Want("replicas", *Read[appsv1.StatefulSet](s.T, s.Cluster, s.Namespace, shuffletest.ServerSet).Spec.Replicas, 2))
		},
		"deleting the resource waits for apps, whatever a namesake elsewhere does": func(s *shuffletest.Service) {
			namesake := shuffletest.NewService(s.T, s.Cluster).Apply().Settle()
			namesake.Hold(0, "long")
			pod, rss := s.Apply().Settle().Hold(1, "app"), s.RSS()
			Must(s.T, s.Cluster.Delete(s.Context(), rss))
			s.AwaitDrains("0:Queued", "1:Queued", "2:Queued")
			Must(s.T, Want("the phase", s.RSS().Status.Phase, v1alpha1.Terminating))
			s.End(pod, "app")
			Eventually(s.T, Gone(s.T, s.Cluster, rss))
			Eventually(s.T, func() error { return Want("pods", len(s.Cluster.Pods(s.T, s.Namespace)), 0) })
			Must(s.T, namesake.AtRest())
		},
		"deleting the namespace waits for apps, and ends": func(s *shuffletest.Service) {
			pod, namespace := s.Apply().Settle().Hold(1, "app"), Read[corev1.Namespace](s.T, s.Cluster, "", s.Namespace)
			Must(s.T, s.Cluster.Delete(s.Context(), namespace))
			Eventually(s.T, func() error { return Want("the phase", s.RSS().Status.Phase, v1alpha1.Terminating) })
			s.End(pod, "app")
			Eventually(s.T, Gone(s.T, s.Cluster, namespace))
		},
		"a resource that never ran, or that had failed, can be deleted": func(s *shuffletest.Service) {
			s.Manifests = s.Manifests[1:]
			s.Apply().AwaitCondition("Ready", "ConfigMapMissing")
			rss := s.RSS()
			rss.Status.Phase = v1alpha1.Failed
			Must(s.T, errors.Join(s.Cluster.Status().Update(s.Context(), rss), s.Cluster.Delete(s.Context(), rss)))
			Eventually(s.T, Gone(s.T, s.Cluster, rss))
		},
	})
}

func TestServersLeaveADepartingNodeUnlessTooFewWouldRemain(t *testing.T) {
	c := bin.Start(t, "--nodes", "3")
	s := shuffletest.NewService(t, c).Edit(`{shuffleServer: {hostNetwork: true, drain: {maxParallel: 3, minAvailable: 1}}}`).Apply().Settle()
	node := func(ordinal int) *corev1.Node { return Read[corev1.Node](t, c, "", s.Server(ordinal).Spec.NodeName) }
	for _, key := range []string{"karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler", "keelson.io/agent-unhealthy"} {
		c.Merge(t, node(0), `{"spec":{"taints":[{"key":%q,"effect":"NoSchedule"}]}}`, key)
		s.AwaitDrains("0:Released")
		c.Merge(t, node(0), `{"spec":{"taints":null}}`)
		s.AwaitDrains()
	}
	// These ask for no drain, so the lists below have no server before its node is cordoned.
	c.Merge(t, node(1), `{"spec":{"taints":[{"key":"keelson.io/agent-unhealthy","value":"no-drain","effect":"NoSchedule"}]}}`)
	c.Merge(t, node(2), `{"spec":{"taints":[{"key":"keelson.io/other","effect":"NoSchedule"}]}}`)
	for ordinal, drains := range [][]string{{"0:Released"}, {"0:Released", "1:Released"}, {"0:Released", "1:Released", "2:Queued"}} {
		c.Merge(t, node(ordinal), `{"spec":{"unschedulable":true}}`)
		s.AwaitDrains(drains...)
	}
	// A node upgrade must get past the last server too.
	last := s.Server(2)
	Eventually(t, func() error { return s.Evict(last) })
}

func TestWhileKeelsonIsDown(t *testing.T) {
	c := bin.Start(t, "--replicas", "0", "--nodes", "3")
	keelson := c.Daemon(t)
	s := shuffletest.NewService(t, c).Edit(`{shuffleServer: {hostNetwork: true}}`).Apply().Settle()
	drained, busy := s.Server(0), s.Hold(1, "app")
	s.AwaitRetryLater(func() error { return s.Evict(drained) }, "may hold data")
	Eventually(t, func() error { return Want("the label", s.Server(0).Labels["keelson.io/released"], "drained") })
	budgetIsCurrent := func() error {
		budget := Read[policyv1.PodDisruptionBudget](t, c, s.Namespace, shuffletest.ServerSet)
		return Want("whether the budget is current", budget.Status.ObservedGeneration, budget.Generation)
	}
	Eventually(t, budgetIsCurrent)
	Must(t, keelson.Stop())

	// An autoscaler carries on without keelson, and its scale-down must not open the budget.
	set := Read[appsv1.StatefulSet](t, c, s.Namespace, shuffletest.ServerSet)
	c.Merge(t, set, `{"spec":{"replicas":1}}`)
	c.Merge(t, Read[policyv1.PodDisruptionBudget](t, c, s.Namespace, shuffletest.ServerSet), `{"spec":{"unhealthyPodEvictionPolicy":"IfHealthyBudget"}}`)
	Eventually(t, budgetIsCurrent)
	s.AwaitRetryLater(func() error { return s.Evict(busy) }, "disruption budget")
	c.Merge(t, set, `{"spec":{"replicas":3}}`)
	Must(t, Refused(s.Remove(busy), "failed calling webhook"))
	for _, name := range []string{"other", "rss-shuffle-server-lookalike"} {
		Must(t, s.Evict(CreatePod(t, c, s.Namespace, shapes.Burstable(shapes.Pod(name, "1")))))
	}
	Must(t, s.Evict(drained))
	Eventually(t, func() error {
		return errors.Join(Gone(t, c, drained)(), Want("the ID", shuffletest.ServerID(s.Server(0)), shuffletest.ServerID(drained)))
	})

	// The exclusion ends though nobody saw the pod go, and its same-ID replacement gets work.
	c.Daemon(t)
	s.Settle().AwaitExcluded()
	s.Hold(2, "app")
	Eventually(t, func() error {
		got, err := standin.StartApp(t.Context(), s.Coordinator(0), "app")
		return errors.Join(err, Want("the server with the new app", got, drained.Name))
	})
	Must(t, Want("lost data", len(s.LostData()), 0))
}
