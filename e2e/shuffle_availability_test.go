package e2e

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shapes"
)

func TestJobsAlwaysFindACoordinator(t *testing.T) {
	// After their first heartbeat, these servers send none for as long as the test runs.
	oneHeartbeat := func(s *service) *service {
		s.set("coordinator.conf", "rss.coordinator.server.heartbeat.timeout 86400000").edit(`{shuffleServer: {replicas: 0}}`).apply().settle()
		return s.set("server.conf", "rss.server.heartbeat.interval 86400000").edit(`{shuffleServer: {replicas: 2}}`).apply().settle()
	}
	runServiceCases(t, bin.Start(t), map[string]func(*service){
		"the second coordinator rolls only once the first knows the servers": func(s *service) {
			first, second := oneHeartbeat(s).coordinator(0), s.coordinator(1)
			s.edit(`{coordinator: {image: "` + secondImage + `"}}`).apply()
			Eventually(s.T, gone(s.T, s.c, first))
			s.awaitCondition("Ready", "ServersNotRegistered")
			s.sawEverything()
			Must(s.T, Want("the second image", Read[appsv1.Deployment](s.T, s.c, s.namespace, "rss-coordinator-demo-1").Spec.Template.Spec.Containers[0].Image, firstImage))
			_, err := standin.StartApp(s.Context(), second, "app")
			Must(s.T, err)
		},
		"a new port is not Ready until the servers have moved to it": func(s *service) {
			second := s.edit(`{shuffleServer: {sync: false}}`).apply().settle().coordinator(1)
			s.edit(`{coordinator: {rpcPort: 20001}}`).apply().awaitReason("has not registered", "listens on port 20001", "headless:19997")
			s.sawEverything()
			Must(s.T, errors.Join(Want("the second coordinator", s.coordinator(1).UID, second.UID), Want("working servers", s.rss().Status.WorkingServers, 3)))
			s.edit(`{shuffleServer: {sync: true}}`).apply()
			Eventually(s.T, gone(s.T, s.c, second))
			s.settle()
		},
		"coordinators are spread, and evicted one at a time": func(s *service) {
			first, second := oneHeartbeat(s).coordinator(0), s.coordinator(1)
			Must(s.T, Want("their constraints", len(first.Spec.TopologySpreadConstraints), 1))
			Eventually(s.T, func() error { return s.evict(first) })
			Must(s.T, refused(s.evict(second), "disruption budget"))
			// The replacement is Ready, but knows no server.
			s.awaitCondition("Ready", "ServersNotRegistered")
			Eventually(s.T, func() error {
				budget := Read[policyv1.PodDisruptionBudget](s.T, s.c, s.namespace, "rss-coordinator-demo")
				return errors.Join(Want("healthy pods", budget.Status.CurrentHealthy, 2), Want("allowed evictions", budget.Status.DisruptionsAllowed, 0))
			})
		},
		"the user's own budget for coordinators takes the place of ours": func(s *service) {
			s.apply().settle()
			ours := Read[policyv1.PodDisruptionBudget](s.T, s.c, s.namespace, "rss-coordinator-demo")
			Must(s.T, s.c.Create(s.Context(), budgetFor(s.namespace, "mine", "rss-coordinator-demo-1")))
			s.sawEverything()
			Eventually(s.T, gone(s.T, s.c, ours))
		},
	})
}

func TestAPodThatIsNotReadyIsNamedWithTheCause(t *testing.T) {
	const pod = "Pod " + serverSet + "-0"
	runServiceCases(t, bin.Start(t), map[string]func(*service){
		"an image that cannot be pulled": func(s *service) {
			s.edit(`{shuffleServer: {image: "uniffle:broken"}}`).apply().awaitReason(pod, "ImagePullBackOff")
		},
		"no node": func(s *service) {
			s.edit(`{shuffleServer: {nodeSelector: {disk: none}}}`).apply().awaitReason(pod, "Unschedulable", "node affinity/selector")
		},
		"a kubelet's rejection": func(s *service) {
			s.edit(`{shuffleServer: {resources: {limits: {cpu: 20, memory: 1Gi}}}}`).apply().awaitReason(pod, "TopologyAffinityError")
			s.edit(`{shuffleServer: {replicas: 0}}`).apply()
		},
		"a pod that cannot be created": func(s *service) {
			s.edit(`{shuffleServer: {priorityClassName: absent}}`).apply().awaitReason(pod, "FailedCreate", "no PriorityClass")
		},
		"no HADOOP_HOME": func(s *service) {
			Must(s.T, unstructured.SetNestedField(s.manifests[0].Object, "", "data", "rss-env.sh"))
			s.apply().awaitReason("Pod rss-coordinator-demo-0-", "CrashLoopBackOff")
		},
	})
}

func TestCordoningAPoolLeavesThreeQuartersAtWork(t *testing.T) {
	c := bin.Start(t)
	s := newService(t, c).edit(`{shuffleServer: {replicas: 4}}`).apply().settle()
	Must(t, Want("whether the coordinators share a node", s.coordinator(0).Spec.NodeName == s.coordinator(1).Spec.NodeName, false))
	for i := range 4 {
		c.Merge(t, Read[corev1.Node](t, c, "", fmt.Sprint("node-", i)), `{"spec":{"unschedulable":true}}`)
	}
	Eventually(t, func() error {
		steps := map[string]int{}
		for _, d := range s.rss().Status.Drains {
			steps[string(d.Step)]++
		}
		return Want("the drains' steps", fmt.Sprint(steps), "map[Queued:3 Released:1]")
	})
	s.sawEverything()
	Must(t, Want("draining servers", s.rss().Status.DrainingServers, 1))
	awaitStatus(t, c, true, s.namespace+"/demo: 3 of 4 servers take work", "drain.minAvailable")
}

// fullNodes has a server on each of three nodes, and returns a pod that fits only in the place of one.
func fullNodes(t *testing.T, scheduler string) (*service, *corev1.Pod) {
	c := bin.Start(t, "--nodes", "3")
	s := newService(t, c).edit(`{shuffleServer: {resources: {requests: {cpu: 20}}}}`).apply().settle()
	Must(t, c.Create(t.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 1000}))
	preemptor := shapes.Burstable(shapes.Pod("preemptor", "20"))
	preemptor.Spec.PriorityClassName, preemptor.Spec.SchedulerName = "high", scheduler
	return s, preemptor
}

func TestPreemptionDrainsOneServerSlowlyAndEnds(t *testing.T) {
	for _, scheduler := range []string{corev1.DefaultSchedulerName, "keelson"} {
		t.Run(scheduler, func(t *testing.T) {
			t.Parallel()
			s, preemptor := fullNodes(t, scheduler)
			s.edit(`{shuffleServer: {schedulerName: ` + scheduler + `}}`).apply().settle()
			before := s.servers()
			for ordinal := range 3 {
				s.hold(ordinal, "app")
			}
			create(t, s.c, s.namespace, preemptor)
			s.awaitDrainMessage("to end")
			s.sawEverything()
			Must(t, Want("drains", len(s.rss().Status.Drains), 1))
			// The API server's Retry-After is what slows the scheduler down.
			victim := Read[corev1.Pod](t, s.c, s.namespace, s.rss().Status.Drains[0].Pod)
			err := s.c.Kube.CoreV1().RESTClient().Delete().Namespace(s.namespace).Resource("pods").Name(victim.Name).MaxRetries(0).Do(t.Context()).Error()
			delay, _ := apierrors.SuggestsClientDelay(err)
			Must(t, Want("the delay", delay, 2))

			s.end(victim, "app")
			awaitPhase(t, s.c, preemptor, corev1.PodRunning)
			s.awaitDrains()
			for i := range before {
				Must(t, Want("whether "+before[i].Name+" went", gone(t, s.c, &before[i])() == nil, before[i].UID == victim.UID))
			}
			Must(t, Want("lost data", len(s.lostData()), 0))
		})
	}
}

func TestADrainForPreemptionEndsWithItsPreemptor(t *testing.T) {
	s, preemptor := fullNodes(t, corev1.DefaultSchedulerName)
	for ordinal := range 3 {
		s.hold(ordinal, "app")
	}
	create(t, s.c, s.namespace, preemptor)
	s.awaitDrainMessage("to end")
	Must(t, s.c.Delete(t.Context(), preemptor))
	s.awaitDrains()
}
