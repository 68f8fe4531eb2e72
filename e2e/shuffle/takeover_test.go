package shuffle_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// installAsUpstream makes what Uniffle's operator would have: no probes, the
// user's ConfigMap edited in place with the wrong exclusion path, privileged init
// containers, and host paths in another order.
func installAsUpstream(s *shuffletest.Service, status v1alpha1.RemoteShuffleServiceStatus, change func(*appsv1.StatefulSet)) {
	const paths = `{hostPathMounts: {/a: /a, /b: /b}, securityContext: {fsGroup: 1000}, autoscaler: {enable: false, hpaSpec: {maxReplicas: 0}}, resources: {},
		terminationGracePeriodSeconds: 1}`
	s.Edit(`{coordinator: ` + paths + `, shuffleServer: ` + paths + `}`).Edit(`{shuffleServer: {sync: false}}`)
	const ports = "rss.jetty.http.port 19996\nrss.rpc.server.port 19997\n"
	s.EditFile("coordinator.conf", func(text string) string { return text + ports + "rss.coordinator.exclude.nodes.file.path /config\n" })
	s.EditFile("server.conf", func(text string) string {
		return text + ports + "rss.coordinator.quorum rss-coordinator-demo-0-headless:19997,rss-coordinator-demo-1-headless:19997\n"
	})
	rss := s.Apply().RSS()
	account, exclusions, services, deployments := coordinator.GenerateCoordinators(rss)
	exclusions.Data["exclude_nodes"] = "192.0.2.1:19997"
	set := server.GenerateSts(rss)
	change(set)
	objects, pods := []client.Object{account, exclusions, server.GenerateSA(rss), set}, []*corev1.PodSpec{&set.Spec.Template.Spec}
	for i, deployment := range deployments {
		deployment.Spec.Strategy, deployment.Spec.Template.Spec.SecurityContext = appsv1.DeploymentStrategy{}, nil
		objects, pods = append(objects, services[i], deployment), append(pods, &deployment.Spec.Template.Spec)
	}
	for _, pod := range pods {
		pod.Containers[0].ReadinessProbe, pod.InitContainers[0].SecurityContext = nil, &corev1.SecurityContext{Privileged: new(true)}
		slices.Reverse(pod.Volumes)
		slices.Reverse(pod.Containers[0].VolumeMounts)
	}
	for _, obj := range objects {
		Must(s.T, s.Cluster.Create(s.Context(), obj, client.FieldOwner("rss-controller")))
	}
	Eventually(s.T, func() error {
		return Want("running pods", len(s.Cluster.Pods(s.T, s.Namespace, client.MatchingFields{"status.phase": "Running"})), 5)
	})
	Eventually(s.T, func() error {
		rss := s.RSS()
		rss.Status = status
		return s.Cluster.Status().Update(s.Context(), rss)
	})
}

func unchanged(*appsv1.StatefulSet) {}

// takeoverCase is one service that Uniffle's operator left. check runs once that operator is gone, and
// gets the service's pods from before the takeover.
type takeoverCase struct {
	spec   string
	status v1alpha1.RemoteShuffleServiceStatus
	change func(*appsv1.StatefulSet)
	check  func(s *shuffletest.Service, before podsBefore)
}

type podsBefore struct {
	uids    string
	servers []corev1.Pod
}

func takeoverCases() map[string]takeoverCase {
	const fullRestart = `{shuffleServer: {upgradeStrategy: {type: FullRestart}}}`
	running := v1alpha1.RemoteShuffleServiceStatus{Phase: v1alpha1.Running}
	partitionZero := func(set *appsv1.StatefulSet) { set.Spec.UpdateStrategy = server.Partitioned(0) }
	return map[string]takeoverCase{
		"no pod restarts, not even when the old manifest sets sync again": {
			spec:   fullRestart,
			status: running,
			change: partitionZero,
			check: func(s *shuffletest.Service, before podsBefore) {
				s.Settle().AwaitCondition("ExclusionEffective", "CoordinatorsAdopted")
				s.AwaitExcluded()
				s.Edit(`{shuffleServer: {sync: true}}`).Apply().Settle().SawEverything()
				Must(s.T, Want("the pods", s.UIDs(), before.uids))
				for _, name := range []string{"rss-coordinator-demo-0", "rss-coordinator-demo-1"} {
					template := Read[appsv1.Deployment](s.T, s.Cluster, s.Namespace, name).Spec.Template
					Must(s.T, Want("the probe of "+name, template.Spec.Containers[0].ReadinessProbe, nil))
				}
			},
		},
		"the first drain restarts the coordinators, and the next upgrade brings keelson's template": {
			spec:   fullRestart,
			status: running,
			change: partitionZero,
			check: func(s *shuffletest.Service, _ podsBefore) {
				busy := s.Settle().Edit(`{shuffleServer: {sync: true}}`).Apply().Settle().Hold(0, "app")
				s.KeepsRefusing(busy, "to end")
				s.AwaitCondition("ExclusionEffective", "ExclusionEffective")
				s.End(busy, "app")
				s.Edit(shuffletest.Upgraded).Apply().Settle().AwaitImages("0.10.1 0.10.1 0.10.1")
				Must(s.T, Want("whether servers have a probe", s.Server(0).Spec.Containers[0].ReadinessProbe != nil, true))
			},
		},
		"servers that lag behind the spec wait for sync": {
			spec:   "{}",
			status: running,
			change: func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.Containers[0].Image = "uniffle:0.9.1" },
			check: func(s *shuffletest.Service, before podsBefore) {
				s.AwaitCondition("ServersSynced", "AwaitingSync")
				s.SawEverything()
				Must(s.T, Want("the pods", s.UIDs(), before.uids))
			},
		},
		"a restart that was under way is finished, and no server restarts twice": {
			spec: fullRestart,
			status: v1alpha1.RemoteShuffleServiceStatus{
				Phase:       v1alpha1.Upgrading,
				DeletedKeys: []string{"revision/" + shuffletest.ServerSet + "-1/192.0.2.1:19997"},
			},
			change: unchanged,
			check: func(s *shuffletest.Service, before podsBefore) {
				s.Settle()
				for i := range before.servers {
					pod := &before.servers[i]
					Must(s.T, Want("whether "+pod.Name+" was restarted", Gone(s.T, s.Cluster, pod)() == nil, i != 1))
				}
			},
		},
		"coordinators with sync off roll once it is on": {
			spec:   `{coordinator: {sync: false}}`,
			status: running,
			change: unchanged,
			check: func(s *shuffletest.Service, _ podsBefore) {
				s.AwaitCondition("ExclusionEffective", "CoordinatorsAwaitSync")
				s.Edit(`{coordinator: {sync: true, image: "uniffle:0.10.1"}}`).Apply()
				s.AwaitCondition("ExclusionEffective", "ExclusionEffective")
			},
		},
		"a teardown leaves a job its adopted coordinators, and ends": {
			spec:   "{}",
			status: running,
			change: unchanged,
			check: func(s *shuffletest.Service, _ podsBefore) {
				busy := s.Settle().Hold(0, "app")
				Must(s.T, s.Cluster.Delete(s.Context(), s.RSS()))
				s.AwaitDrains("0:Queued", "1:Queued", "2:Queued")
				_, err := standin.StartApp(s.Context(), s.Coordinator(0), "app")
				Must(s.T, err)
				s.End(busy, "app")
				Eventually(s.T, Gone(s.T, s.Cluster, busy))
			},
		},
	}
}

func TestTakeoverFromUnifflesOperator(t *testing.T) {
	c := bin.Start(t)
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "rss-controller-uniffle.apache.org"},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(3600))},
	}
	hooks := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "rss-webhook"}}
	Must(t, c.Create(t.Context(), lease))
	Must(t, c.Create(t.Context(), hooks))

	cases := takeoverCases()
	services := map[string]*shuffletest.Service{}
	before := map[string]podsBefore{}
	for name, tc := range cases {
		s := shuffletest.NewService(t, c).Edit(tc.spec)
		installAsUpstream(s, tc.status, tc.change)
		services[name] = s
		before[name] = podsBefore{uids: s.UIDs(), servers: s.Servers()}
	}

	t.Run("keelson writes nothing while the operator or its webhooks remain", func(t *testing.T) {
		for _, s := range services {
			s.In(t).AwaitCondition("Ready", "UpstreamOperatorLive")
		}
		Must(t, c.Delete(t.Context(), lease))
		for _, s := range services {
			s.In(t).AwaitCondition("Ready", "UpstreamWebhooksRemain")
			set := Read[appsv1.StatefulSet](t, c, s.Namespace, shuffletest.ServerSet)
			Must(t, Want("the labels of the StatefulSet", len(set.Labels), 2))
		}
	})
	Must(t, client.IgnoreNotFound(c.Delete(t.Context(), lease)))
	Must(t, c.Delete(t.Context(), hooks))

	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := services[name].In(t)
			tc.check(s, before[name])
			Must(t, Want("lost data", len(s.LostData()), 0))
		})
	}
}

func TestTakeoverWithOnlyTheShuffleModule(t *testing.T) {
	c := bin.Start(t, "--replicas", "0")
	// With no webhook to refuse them, the objects are as another operator left them.
	Must(t, c.Delete(t.Context(), &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "keelson-shuffle"}}))
	shrunk, deleted := shuffletest.NewService(t, c), shuffletest.NewService(t, c)
	deleted.Manifests[1].SetFinalizers([]string{"WaitingShuffleServer"})
	for _, s := range []*shuffletest.Service{shrunk, deleted} {
		installAsUpstream(s, v1alpha1.RemoteShuffleServiceStatus{Phase: v1alpha1.Running}, unchanged)
		s.Edit(`{coordinator: {count: 1}}`).Apply()
	}
	autoscaler := server.GenerateHPA(shrunk.RSS())
	autoscaler.Spec.MaxReplicas = 5
	rss := deleted.RSS()
	Must(t, errors.Join(c.Create(t.Context(), autoscaler), c.Delete(t.Context(), rss)))
	leftovers := []client.Object{
		rss, autoscaler,
		Read[appsv1.Deployment](t, c, shrunk.Namespace, "rss-coordinator-demo-1"),
		Read[corev1.Service](t, c, shrunk.Namespace, "rss-coordinator-demo-1-headless"),
	}

	// Without the scheduler, the cache holds only the disruption budgets with keelson's label.
	Must(t, c.Create(t.Context(), BudgetFor(shrunk.Namespace, "mine", "rss-coordinator-demo-0")))
	keelson := c.Daemon(t, "--modules", "shuffle")

	t.Run("what the spec no longer calls for is removed", func(t *testing.T) {
		for _, obj := range leftovers {
			Eventually(t, Gone(t, c, obj))
		}
	})
	t.Run("the servers get a disruption budget, and the user's budget for coordinators stays alone", func(t *testing.T) {
		shrunk.In(t).SawEverything()
		var budgets policyv1.PodDisruptionBudgetList
		Must(t, c.List(t.Context(), &budgets, client.InNamespace(shrunk.Namespace)))
		var names []string
		for _, budget := range budgets.Items {
			names = append(names, budget.Name)
		}
		Must(t, Want("the budgets", fmt.Sprint(names), "[mine "+shuffletest.ServerSet+"]"))
	})
	t.Run("each adopted workload is logged once", func(t *testing.T) {
		s := shrunk.In(t)
		s.SawEverything()
		Eventually(t, func() error {
			adopted := withVerbs(loggedActions(s, keelson), "Adopt")
			slices.Sort(adopted)
			return Want("the logged actions", fmt.Sprint(adopted), "[Adopt rss-coordinator-demo-0 Adopt "+shuffletest.ServerSet+"]")
		})
	})
}
