package shuffle_test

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
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestJobsAlwaysFindACoordinator(t *testing.T) {
	// After their first heartbeat, these servers send none for as long as the test runs.
	oneHeartbeat := func(s *shuffletest.Service) *shuffletest.Service {
		s.Set("coordinator.conf", "rss.coordinator.server.heartbeat.timeout 86400000").Edit(`{shuffleServer: {replicas: 0}}`).Apply().Settle()
		return s.Set("server.conf", "rss.server.heartbeat.interval 86400000").Edit(`{shuffleServer: {replicas: 2}}`).Apply().Settle()
	}
	shuffletest.RunCases(t, bin.Start(t), map[string]func(*shuffletest.Service){
		"the second coordinator rolls only once the first knows the servers": func(s *shuffletest.Service) {
			first, second := oneHeartbeat(s).Coordinator(0), s.Coordinator(1)
			s.Edit(`{coordinator: {image: "` + shuffletest.SecondImage + `"}}`).Apply()
			Eventually(s.T, Gone(s.T, s.Cluster, first))
			s.AwaitCondition("Ready", "ServersNotRegistered")
			s.SawEverything()
			Must(s.T, Want("the second image", Read[appsv1.Deployment](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo-1").Spec.Template.Spec.Containers[0].Image, shuffletest.FirstImage))
			_, err := standin.StartApp(s.Context(), second, "app")
			Must(s.T, err)
		},
		"a new port is not Ready until the servers have moved to it": func(s *shuffletest.Service) {
			second := s.Edit(`{shuffleServer: {sync: false}}`).Apply().Settle().Coordinator(1)
			s.Edit(`{coordinator: {rpcPort: 20001}}`).Apply().AwaitReason("has not registered", "listens on port 20001", "headless:19997")
			s.SawEverything()
			Must(s.T, errors.Join(Want("the second coordinator", s.Coordinator(1).UID, second.UID), Want("working servers", s.RSS().Status.WorkingServers, 3)))
			s.Edit(`{shuffleServer: {sync: true}}`).Apply()
			Eventually(s.T, Gone(s.T, s.Cluster, second))
			s.Settle()
		},
		"coordinators are spread, and evicted one at a time": func(s *shuffletest.Service) {
			first, second := oneHeartbeat(s).Coordinator(0), s.Coordinator(1)
			Must(s.T, Want("their constraints", len(first.Spec.TopologySpreadConstraints), 1))
			Eventually(s.T, func() error { return s.Evict(first) })
			Must(s.T, Refused(s.Evict(second), "disruption budget"))
			// The replacement is Ready, but knows no server.
			s.AwaitCondition("Ready", "ServersNotRegistered")
			Eventually(s.T, func() error {
				budget := Read[policyv1.PodDisruptionBudget](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo")
				return errors.Join(Want("healthy pods", budget.Status.CurrentHealthy, 2), Want("allowed evictions", budget.Status.DisruptionsAllowed, 0))
			})
		},
		"the user's own budget for coordinators takes the place of ours": func(s *shuffletest.Service) {
			s.Apply().Settle()
			ours := Read[policyv1.PodDisruptionBudget](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo")
			Must(s.T, s.Cluster.Create(s.Context(), BudgetFor(s.Namespace, "mine", "rss-coordinator-demo-1")))
			s.SawEverything()
			Eventually(s.T, Gone(s.T, s.Cluster, ours))
		},
	})
}

func TestAPodThatIsNotReadyIsNamedWithTheCause(t *testing.T) {
	const pod = "Pod " + shuffletest.ServerSet + "-0"
	shuffletest.RunCases(t, bin.Start(t), map[string]func(*shuffletest.Service){
		"an image that cannot be pulled": func(s *shuffletest.Service) {
			s.Edit(`{shuffleServer: {image: "uniffle:broken"}}`).Apply().AwaitReason(pod, "ImagePullBackOff")
		},
		"no node": func(s *shuffletest.Service) {
			s.Edit(`{shuffleServer: {nodeSelector: {disk: none}}}`).Apply().AwaitReason(pod, "Unschedulable", "node affinity/selector")
		},
		"a kubelet's rejection": func(s *shuffletest.Service) {
			s.Edit(`{shuffleServer: {resources: {limits: {cpu: 20, memory: 1Gi}}}}`).Apply().AwaitReason(pod, "TopologyAffinityError")
			s.Edit(`{shuffleServer: {replicas: 0}}`).Apply()
		},
		"a pod that cannot be created": func(s *shuffletest.Service) {
			s.Edit(`{shuffleServer: {priorityClassName: absent}}`).Apply().AwaitReason(pod, "FailedCreate", "no PriorityClass")
		},
		"no HADOOP_HOME": func(s *shuffletest.Service) {
			Must(s.T, unstructured.SetNestedField(s.Manifests[0].Object, "", "data", "rss-env.sh"))
			s.Apply().AwaitReason("Pod rss-coordinator-demo-0-", "CrashLoopBackOff")
		},
	})
}

func TestCordoningAPoolLeavesThreeQuartersAtWork(t *testing.T) {
	c := bin.Start(t)
	s := shuffletest.NewService(t, c).Edit(`{shuffleServer: {replicas: 4}}`).Apply().Settle()
	Must(t, Want("whether the coordinators share a node", s.Coordinator(0).Spec.NodeName == s.Coordinator(1).Spec.NodeName, false))
	for i := range 4 {
		c.Merge(t, Read[corev1.Node](t, c, "", fmt.Sprint("node-", i)), `{"spec":{"unschedulable":true}}`)
	}
	Eventually(t, func() error {
		steps := map[string]int{}
		for _, d := range s.RSS().Status.Drains {
			steps[string(d.Step)]++
		}
		return Want("the drains' steps", fmt.Sprint(steps), "map[Queued:3 Released:1]")
	})
	s.SawEverything()
	Must(t, Want("draining servers", s.RSS().Status.DrainingServers, 1))
	AwaitStatus(t, c, true, s.Namespace+"/demo: 3 of 4 servers take work", "drain.minAvailable")
}

// fullNodes has a server on each of three nodes, and returns a pod that fits only in the place of one.
func fullNodes(t *testing.T, scheduler string) (*shuffletest.Service, *corev1.Pod) {
	c := bin.Start(t, "--nodes", "3")
	s := shuffletest.NewService(t, c).Edit(`{shuffleServer: {resources: {requests: {cpu: 20}}}}`).Apply().Settle()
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
			s.Edit(`{shuffleServer: {schedulerName: ` + scheduler + `}}`).Apply().Settle()
			before := s.Servers()
			for ordinal := range 3 {
				s.Hold(ordinal, "app")
			}
			CreatePod(t, s.Cluster, s.Namespace, preemptor)
			s.AwaitDrainMessage("to end")
			s.SawEverything()
			Must(t, Want("drains", len(s.RSS().Status.Drains), 1))
			// The API server's Retry-After is what slows the scheduler down.
			victim := Read[corev1.Pod](t, s.Cluster, s.Namespace, s.RSS().Status.Drains[0].Pod)
			err := s.Cluster.Kube.CoreV1().RESTClient().Delete().Namespace(s.Namespace).Resource("pods").Name(victim.Name).MaxRetries(0).Do(t.Context()).Error()
			delay, _ := apierrors.SuggestsClientDelay(err)
			Must(t, Want("the delay", delay, 2))

			s.End(victim, "app")
			AwaitPhase(t, s.Cluster, preemptor, corev1.PodRunning)
			s.AwaitDrains()
			for i := range before {
				Must(t, Want("whether "+before[i].Name+" went", Gone(t, s.Cluster, &before[i])() == nil, before[i].UID == victim.UID))
			}
			Must(t, Want("lost data", len(s.LostData()), 0))
		})
	}
}

func TestADrainForPreemptionEndsWithItsPreemptor(t *testing.T) {
	s, preemptor := fullNodes(t, corev1.DefaultSchedulerName)
	for ordinal := range 3 {
		s.Hold(ordinal, "app")
	}
	CreatePod(t, s.Cluster, s.Namespace, preemptor)
	s.AwaitDrainMessage("to end")
	Must(t, s.Cluster.Delete(t.Context(), preemptor))
	s.AwaitDrains()
}
